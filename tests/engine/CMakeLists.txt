nybble_test(engine SOURCES engine_test.cpp forgetting_test.cpp loading_test.cpp speculation_test.cpp LIBRARIES nybble::engine)
