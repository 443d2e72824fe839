# The CUDA device: a module that the registry loads at run time, so that a build starts on a machine with no driver.
include(CheckLanguage)
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  message(STATUS "No CUDA toolkit: building without the CUDA device")
  return()
endif()

set(architectures_given ${CMAKE_CUDA_ARCHITECTURES} $ENV{CUDAARCHS})
enable_language(CUDA)
find_package(CUDAToolkit 12.0)
if(NOT CUDAToolkit_FOUND)
  message(STATUS "The CUDA toolkit is older than 12.0: building without the CUDA device")
  return()
endif()
if(NOT architectures_given)
  # The GPUs that are present; if there are none, Hopper, and code that the driver can compile for sm_80 and later.
  set(architectures ${CMAKE_CUDA_ARCHITECTURES_NATIVE})
  list(FILTER architectures INCLUDE REGEX "^([89][0-9]|1[0-9][0-9])(-real)?$")
  if(NOT architectures)
    set(architectures 90-real 80-virtual)
  endif()
  set(CMAKE_CUDA_ARCHITECTURES ${architectures} CACHE STRING "CUDA architectures" FORCE)
endif()

# CMake before 3.25.2 does not know that nvcc has C++20.
set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20)

# Hopper's fastest products need the target 90a, a name that CMake before 3.27 accepts only from a target's property.
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^90(-real)?$" 90a-real OUTPUT_VARIABLE architectures)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp *.cu)
add_library(nybble_cuda MODULE ${sources})
set_target_properties(nybble_cuda PROPERTIES OUTPUT_NAME nybble-cuda CUDA_STANDARD 20 CUDA_RUNTIME_LIBRARY Static
                                             CUDA_ARCHITECTURES "${architectures}")
target_compile_options(nybble_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr;-Xcompiler=-Wall>")
# Kernels choose among formats inside their loops, where a tree of branches costs as much as decoding.
if(CMAKE_CUDA_COMPILER_VERSION VERSION_GREATER_EQUAL 12.4)
  target_compile_options(nybble_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:--jump-table-density=50>")
endif()
# fmt 9 turns constexpr off for nvcc, which then cannot check format strings.
target_compile_definitions(nybble_cuda PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:FMT_USE_CONSTEXPR=1>")
target_link_libraries(nybble_cuda PRIVATE nybble::tensor CUDA::cuda_driver CUDA::cublas)
