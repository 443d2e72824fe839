file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nybble_models STATIC ${sources})
target_link_libraries(nybble_models PUBLIC nybble_files)
