add_executable(chat_example chat.cpp)
target_link_libraries(chat_example PRIVATE nybble::engine)

add_executable(tensors_example tensors.cpp)
target_link_libraries(tensors_example PRIVATE nybble::tensor)

add_test(NAME example.tensors COMMAND tensors_example)
set_tests_properties(example.tensors PROPERTIES PASS_REGULAR_EXPRESSION "x = 5: scores 32 and 16, half of the first 16")
