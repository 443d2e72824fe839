target_sources(nybble_tensor PRIVATE reference.cpp)
