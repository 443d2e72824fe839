nybble_test(formats SOURCES formats_test.cpp LIBRARIES nybble::tensor)
