cmake_minimum_required(VERSION 3.25)
project(nybble VERSION 0.1.0 LANGUAGES CXX)

option(NYBBLE_CUDA "Build the CUDA device if a CUDA toolkit is found" ON)
option(NYBBLE_TESTS "Build the tests" ON)
option(NYBBLE_WERROR "Treat warnings as errors" OFF)
set(NYBBLE_PREFIX ${PROJECT_SOURCE_DIR}/build/prefix CACHE PATH "Where tools/setup.sh puts conda-forge's libraries")

include(cmake/settings.cmake)
include(cmake/highway.cmake)

find_package(fmt REQUIRED)
find_package(Threads REQUIRED)

# The tensor library. It is shared, because device modules that load at run time link to it.
add_library(nybble_tensor SHARED)
add_library(nybble::tensor ALIAS nybble_tensor)
set_target_properties(nybble_tensor PROPERTIES OUTPUT_NAME nybble-tensor)
target_include_directories(nybble_tensor PUBLIC include src)
target_link_libraries(nybble_tensor PUBLIC fmt::fmt Threads::Threads PRIVATE ${CMAKE_DL_LIBS})
# Calls within the library go direct, not through the table that lets a program replace them.
target_link_options(nybble_tensor PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic-functions>)

add_subdirectory(src/base)
add_subdirectory(src/formats)
add_subdirectory(src/graph)
add_subdirectory(src/backend)
add_subdirectory(src/compiler)
add_subdirectory(src/devices/reference)
add_subdirectory(src/devices/cpu)
add_subdirectory(src/files)
add_subdirectory(src/check)
add_subdirectory(src/hub)
add_subdirectory(src/text)
add_subdirectory(src/models)
add_subdirectory(src/engine)

add_subdirectory(apps/cli)
add_subdirectory(bench)
add_subdirectory(examples)

if(NYBBLE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
