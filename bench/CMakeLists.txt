add_executable(cpu_limits cpu_limits.cpp)
target_link_libraries(cpu_limits PRIVATE nybble::tensor)
