file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_library(nybble_check_cases OBJECT ${cases})
target_link_libraries(nybble_check_cases PRIVATE nybble::tensor)
# Cases only build graphs, so optimizing them would cost build time and gain nothing.
target_compile_options(nybble_check_cases PRIVATE -O0)

add_library(nybble_check STATIC builder.cpp cases.cpp check.cpp compare.cpp measure.cpp tolerance.cpp trial.cpp
  $<TARGET_OBJECTS:nybble_check_cases>)
target_link_libraries(nybble_check PUBLIC nybble::tensor)
