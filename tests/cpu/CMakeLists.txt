nybble_test(cpu SOURCES cpu_test.cpp LIBRARIES nybble::tensor)
