set(targets gguf safetensors template tokenizer)

if(NOT NYBBLE_FUZZ)
  # Never built: it tells clang-tidy how these files compile.
  list(TRANSFORM targets APPEND _fuzzer.cpp)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${targets} heap_file.cpp)
  target_link_libraries(fuzz_sources PRIVATE nybble_text)
  return()
endif()

find_package(fmt REQUIRED)
add_compile_options(-fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)

# As much of the tensor library as the parsers need.
set(src ${PROJECT_SOURCE_DIR}/src)
add_library(nybble_tensor STATIC
  heap_file.cpp ${src}/base/fail.cpp ${src}/base/open_file.cpp ${src}/base/output_file.cpp ${src}/base/shape.cpp
  ${src}/formats/type.cpp)
add_library(nybble::tensor ALIAS nybble_tensor)
target_include_directories(nybble_tensor PUBLIC ${PROJECT_SOURCE_DIR}/include ${src})
target_link_libraries(nybble_tensor PUBLIC fmt::fmt)
add_subdirectory(${src}/files files EXCLUDE_FROM_ALL)
add_subdirectory(${src}/text text EXCLUDE_FROM_ALL)
# Alone, the linker leaves this out, and with it the need for the decoders.
set_source_files_properties(${src}/files/importance_file.cpp TARGET_DIRECTORY nybble_files
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)

foreach(target ${targets})
  add_executable(${target}_fuzzer ${target}_fuzzer.cpp)
  target_link_libraries(${target}_fuzzer PRIVATE nybble_text)
endforeach()
