add_executable(chat_example chat.cpp)
target_link_libraries(chat_example PRIVATE nybble::engine)
