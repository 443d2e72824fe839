file(GLOB cases CONFIGURE_DEPENDS cases/*.cpp)
add_library(nybble_check STATIC builder.cpp cases.cpp check.cpp compare.cpp measure.cpp tolerance.cpp trial.cpp ${cases})
target_link_libraries(nybble_check PUBLIC nybble::tensor)

# Cases only build graphs, so optimizing them would cost build time and gain nothing.
set_source_files_properties(${cases} PROPERTIES COMPILE_OPTIONS -O0)
