add_executable(speech_driver driver.cpp)
set_target_properties(speech_driver PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_libraries(speech_driver PRIVATE nybble::engine)
target_compile_options(speech_driver PRIVATE -O0)
