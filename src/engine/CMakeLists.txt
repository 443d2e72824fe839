file(GLOB_RECURSE sources CONFIGURE_DEPENDS checkpoint/*.cpp)
add_library(nybble_checkpoint STATIC ${sources})
target_link_libraries(nybble_checkpoint PUBLIC nybble_hub nybble_models nybble_text)

file(GLOB sources CONFIGURE_DEPENDS *.cpp speech/*.cpp)
add_library(nybble_engine STATIC ${sources})
add_library(nybble::engine ALIAS nybble_engine)
target_link_libraries(nybble_engine PUBLIC nybble_audio nybble_checkpoint)
