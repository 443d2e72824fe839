add_library(nybble_models STATIC architecture.cpp blocks.cpp dimensions.cpp gpt2.cpp llama.cpp rope_scaling.cpp settings.cpp)
target_link_libraries(nybble_models PUBLIC nybble_files)
