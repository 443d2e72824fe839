# For the aarch64 preset. No library is built for that processor here, so this takes headers and sources alone.
add_library(fmt::fmt INTERFACE IMPORTED)
target_compile_definitions(fmt::fmt INTERFACE FMT_HEADER_ONLY)
add_library(nybble::highway INTERFACE IMPORTED)
target_include_directories(nybble::highway INTERFACE ${NYBBLE_PREFIX}/include)

macro(nybble_emulated_tests)
  set(gtest /usr/src/googletest/googletest)
  add_executable(cpu_test tests/cpu/cpu_test.cpp tests/cpu/thread_pool_test.cpp ${gtest}/src/gtest-all.cc
    ${gtest}/src/gtest_main.cc)
  target_include_directories(cpu_test SYSTEM PRIVATE ${gtest} ${gtest}/include)
  target_compile_options(cpu_test PRIVATE -O0)
  target_link_libraries(cpu_test PRIVATE nybble::tensor)
  add_executable(check tests/cpu/check_main.cpp)
  target_link_libraries(check PRIVATE nybble_check)
  include(cmake/unity.cmake)

  enable_testing()
  add_test(NAME cpu COMMAND cpu_test)
  foreach(isa baseline neon-dot)
    add_test(NAME check-${isa} COMMAND check)
    set_tests_properties(check-${isa} PROPERTIES ENVIRONMENT NYBBLE_CPU=${isa})
  endforeach()
endmacro()
