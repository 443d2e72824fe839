# The ggml back end. It takes only headers from ggml: the functions that it calls are the host's own.
set(NYBBLE_GGML "" CACHE STRING "Source folders of ggml, llama.cpp or whisper.cpp to build the plug-in for")
if(NOT NYBBLE_GGML)
  return()
endif()

add_library(nybble_ggml MODULE
  entry.cpp
  host.cpp
  rules/arrays.cpp
  rules/elementwise.cpp
  rules/gradients.cpp
  rules/layers.cpp
  rules/rule.cpp
  rules/windows.cpp
  runner.cpp
  service.cpp
  storage.cpp
  survey.cpp
  transfers.cpp
  translator.cpp
  weights.cpp)
set_target_properties(nybble_ggml PROPERTIES OUTPUT_NAME ggml-nybble CXX_VISIBILITY_PRESET hidden)
target_include_directories(nybble_ggml PRIVATE .)
target_link_libraries(nybble_ggml PRIVATE nybble::tensor)
target_link_options(nybble_ggml PRIVATE
  "$<$<PLATFORM_ID:Linux>:LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map,-z,nodelete>"
  "$<$<PLATFORM_ID:Darwin>:LINKER:-undefined,dynamic_lookup>")

set(index 0)
foreach(folder IN LISTS NYBBLE_GGML)
  if(EXISTS ${folder}/ggml/src/ggml-backend-impl.h)
    set(folder ${folder}/ggml)
  elseif(NOT EXISTS ${folder}/src/ggml-backend-impl.h)
    message(FATAL_ERROR "${folder} is not the source folder of ggml, llama.cpp or whisper.cpp")
  endif()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${folder}/CMakeLists.txt)
  file(STRINGS ${folder}/CMakeLists.txt numbers REGEX "^set\\(GGML_VERSION_(MAJOR|MINOR) ")
  string(REGEX MATCHALL "[0-9]+" numbers "${numbers}")
  list(JOIN numbers . newest)
  if(NOT newest VERSION_GREATER_EQUAL 0.12)
    message(FATAL_ERROR "The ggml in ${folder} is older than 0.12, the oldest that the plug-in supports")
  endif()
  # No slot of the tables moved from 0.12 to 0.25.
  set(oldest ${newest})
  if(newest VERSION_LESS_EQUAL 0.25)
    set(oldest 0.12)
  endif()

  add_library(nybble_ggml_tables_${index} OBJECT tables.cpp)
  set_target_properties(nybble_ggml_tables_${index} PROPERTIES CXX_VISIBILITY_PRESET hidden)
  target_include_directories(nybble_ggml_tables_${index} SYSTEM PRIVATE ${folder}/include ${folder}/src)
  target_compile_definitions(nybble_ggml_tables_${index} PRIVATE
    NYBBLE_GGML_INDEX=${index} NYBBLE_GGML_OLDEST="${oldest}" NYBBLE_GGML_NEWEST="${newest}")
  target_link_libraries(nybble_ggml_tables_${index} PRIVATE nybble::tensor)
  target_link_libraries(nybble_ggml PRIVATE nybble_ggml_tables_${index})
  math(EXPR index "${index} + 1")
endforeach()

# The rest needs only ggml_tensor, which is the same in them all.
get_target_property(headers nybble_ggml_tables_0 INCLUDE_DIRECTORIES)
target_include_directories(nybble_ggml SYSTEM PRIVATE ${headers})
set_property(SOURCE entry.cpp PROPERTY COMPILE_DEFINITIONS NYBBLE_GGML_COUNT=${index})

# The device modules that it loads at run time.
foreach(module nybble_cuda nybble_vulkan)
  if(TARGET ${module})
    add_dependencies(nybble_ggml ${module})
  endif()
endforeach()
