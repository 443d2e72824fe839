set(sources decode.cpp encode.cpp mix.cpp random.cpp rounding.cpp type.cpp
  quantizer/codebook_search.cpp quantizer/effort.cpp quantizer/quantizer.cpp)
target_sources(nybble_tensor PRIVATE ${sources})
# Every machine writes the same bits only if no compiler fuses a product with a sum. Wide vectors are passed only
# between inlined functions, so their calling convention does not matter.
set_source_files_properties(${sources} TARGET_DIRECTORY nybble_tensor
  PROPERTIES COMPILE_OPTIONS "-ffp-contract=off;-fno-trapping-math;-Wno-psabi")
# The quantizers are written in vectors already; unrolling them further only lengthens the build.
set_property(SOURCE quantizer/quantizer.cpp TARGET_DIRECTORY nybble_tensor APPEND
  PROPERTY COMPILE_OPTIONS "$<$<CONFIG:Release>:-O2>")
