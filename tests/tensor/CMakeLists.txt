nybble_test(tensor SOURCES arrays_test.cpp compiler_test.cpp graph_test.cpp harness_test.cpp plan_test.cpp LIBRARIES nybble_check)

add_library(idle_module MODULE idle_module.cpp)
target_link_libraries(idle_module PRIVATE nybble::tensor)
