target_sources(nybble_tensor PRIVATE type.cpp)
