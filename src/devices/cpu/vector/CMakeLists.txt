set(sources
  floats.cpp
  functions.cpp
  integers.cpp
  limits.cpp
  moves.cpp
  recurrences.cpp
  reductions.cpp
  rows.cpp
  softmax.cpp
  windows.cpp
)

# The first lets the compiler vectorize the formats' own functions for their scales. Without the second, GCC copies
# every total to another register and back in each round of a tile.
set_source_files_properties(integers.cpp PROPERTIES COMPILE_OPTIONS
  "-fno-trapping-math;$<$<CXX_COMPILER_ID:GNU>:-fno-tree-coalesce-vars>")

# Compiles the sources for one Isa, with the Highway target that implements it and any more options.
function(nybble_vector_kernels isa highway_target)
  if(NYBBLE_BASELINE_ONLY AND NOT isa STREQUAL Baseline)
    return()
  endif()
  set(library nybble_vector_${isa})
  add_library(${library} OBJECT ${sources})
  target_include_directories(${library} PRIVATE ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
  target_link_libraries(${library} PRIVATE nybble::highway)
  target_compile_definitions(${library} PRIVATE NYBBLE_ISA=k${isa} HWY_COMPILE_ONLY_STATIC
    $<$<BOOL:${highway_target}>:HWY_BASELINE_TARGETS=${highway_target}>)
  # A result's bits must not depend on where the compiler chose to fuse a product with a sum.
  target_compile_options(${library} PRIVATE -ffp-contract=off ${ARGN})
  target_sources(nybble_tensor PRIVATE $<TARGET_OBJECTS:${library}>)
endfunction()

if(NYBBLE_BASELINE_ONLY)
  target_compile_definitions(nybble_tensor PRIVATE NYBBLE_BASELINE_ONLY)
endif()

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # Few machines lack AVX2, so this one is built for a short compile.
  nybble_vector_kernels(Baseline HWY_SSE2 -O1)
  nybble_vector_kernels(Avx2 HWY_AVX2)
  nybble_vector_kernels(Avx512 HWY_AVX3_DL)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  # The options choose the instructions here, since GCC gives implicit constructors no target attribute.
  nybble_vector_kernels(Baseline HWY_NEON_WITHOUT_AES -DHWY_DISABLE_ATTR)
  nybble_vector_kernels(NeonDot HWY_NEON -DHWY_DISABLE_ATTR -march=armv8.2-a+dotprod+crypto)
else()
  nybble_vector_kernels(Baseline "")
endif()
