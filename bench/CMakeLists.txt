add_executable(cpu_limits cpu_limits.cpp)
target_link_libraries(cpu_limits PRIVATE nybble::tensor)

add_library(encode_module MODULE encode_module.cpp)
target_link_libraries(encode_module PRIVATE nybble::tensor)
