nybble_test(files SOURCES gguf_test.cpp output_test.cpp safetensors_test.cpp LIBRARIES nybble_files)
