target_sources(nybble_tensor PRIVATE fail.cpp mapped_file.cpp open_file.cpp output_file.cpp shape.cpp thread_pool.cpp)
