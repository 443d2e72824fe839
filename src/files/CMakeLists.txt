find_package(nlohmann_json 3.10 REQUIRED GLOBAL)

add_library(nybble_files STATIC
  gguf.cpp gguf_metadata.cpp gguf_value.cpp gguf_writer.cpp importance_file.cpp json.cpp npy.cpp safetensors.cpp
  tensor_file.cpp wrong_file.cpp)
target_link_libraries(nybble_files PUBLIC nybble::tensor nlohmann_json::nlohmann_json)
