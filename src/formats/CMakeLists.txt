target_sources(nybble_tensor PRIVATE decode.cpp encode.cpp type.cpp)
