find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40)
pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET GLOBAL libutf8proc)

add_subdirectory(jinja)

add_library(nybble_text STATIC
  added_tokens.cpp
  byte_alphabet.cpp
  chat_template.cpp
  detokenizer.cpp
  merger.cpp
  reply_reader.cpp
  sampler.cpp
  template_json.cpp
  stop_matcher.cpp
  text_file.cpp
  tokenizer.cpp
  tokenizer_json.cpp
  utf8.cpp
  vocabulary.cpp
  vocabulary_folder.cpp
  vocabulary_gguf.cpp
  word_pieces.cpp
  word_rules.cpp
  word_splitter.cpp
  $<TARGET_OBJECTS:nybble_jinja>)
target_link_libraries(nybble_text
  PUBLIC nybble_files
  PRIVATE PkgConfig::PCRE2 PkgConfig::UTF8PROC)

# Fused multiply-adds would round differently from one platform to the next.
set_source_files_properties(sampler.cpp PROPERTIES COMPILE_OPTIONS -ffp-contract=off)
