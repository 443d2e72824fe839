target_sources(nybble_tensor PRIVATE axes.cpp backend.cpp device.cpp host_bandwidth.cpp host_memory.cpp registry.cpp)
