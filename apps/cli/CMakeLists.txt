find_package(CLI11 2.1 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(cli_utf8proc REQUIRED IMPORTED_TARGET libutf8proc)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_executable(nybble ${sources})
target_include_directories(nybble PRIVATE ..)
target_link_libraries(nybble PRIVATE CLI11::CLI11 PkgConfig::cli_utf8proc nybble::engine nybble_check)

# Optimizing CLI11 would triple the time that it takes to compile, and gain nothing.
set_source_files_properties(parse.cpp PROPERTIES
  COMPILE_OPTIONS -O0
  COMPILE_DEFINITIONS NYBBLE_VERSION="${PROJECT_VERSION}")

# The device modules that it loads at run time.
foreach(module nybble_cuda nybble_vulkan)
  if(TARGET ${module})
    add_dependencies(nybble ${module})
  endif()
endforeach()
