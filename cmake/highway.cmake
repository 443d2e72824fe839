# nybble::highway: the SIMD library of the CPU device.
find_package(hwy 1.4 CONFIG GLOBAL HINTS ${NYBBLE_PREFIX})
if(NOT hwy_FOUND)
  message(FATAL_ERROR "Highway 1.4 or later was not found. Run 'make setup', or add it to CMAKE_PREFIX_PATH.")
endif()

# Link to a copy beside our own libraries. A run path into a conda prefix would also pull in that prefix's libstdc++.
get_target_property(hwy_type hwy::hwy TYPE)
if(hwy_type STREQUAL "SHARED_LIBRARY")
  get_target_property(hwy_configurations hwy::hwy IMPORTED_CONFIGURATIONS)
  foreach(configuration ${hwy_configurations})
    get_target_property(hwy_library hwy::hwy IMPORTED_LOCATION_${configuration})
    get_target_property(hwy_soname hwy::hwy IMPORTED_SONAME_${configuration})
    cmake_path(GET hwy_soname FILENAME hwy_soname)
    configure_file(${hwy_library} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${hwy_soname} COPYONLY)
    set_target_properties(hwy::hwy PROPERTIES
      IMPORTED_LOCATION_${configuration} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/${hwy_soname})
  endforeach()
endif()

add_library(nybble::highway ALIAS hwy::hwy)
