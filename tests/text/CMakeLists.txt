nybble_test(text SOURCES chat_test.cpp sampler_test.cpp tokenizer_test.cpp LIBRARIES nybble_text)

add_executable(text_driver driver.cpp)
set_target_properties(text_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(text_driver PRIVATE nybble_text)
target_compile_options(text_driver PRIVATE -O0)
