target_sources(nybble_tensor PRIVATE fail.cpp shape.cpp thread_pool.cpp)
