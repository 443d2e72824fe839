nybble_test(cpu SOURCES cpu_test.cpp thread_pool_test.cpp LIBRARIES nybble::tensor)
