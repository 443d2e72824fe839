// An input is 64 bytes of text, and then a GGUF file or a JSON object that serves as every file of a folder.
#include "files/gguf.h"
#include "fuzzer.h"
#include "text/detokenizer.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

constexpr size_t kTextSize = 64;

Vocabulary read(std::string_view model) {
  if (model.starts_with(kGgufMagic)) return read_vocabulary(GgufFile(kFolder.write("model.gguf", model)).metadata());
  for (const char* name : {"tokenizer.json", "tokenizer_config.json", "config.json"}) kFolder.write(name, model);
  return read_vocabulary(kFolder.path());
}

}  // namespace

void exercise(std::string_view input) {
  if (input.size() < kTextSize) return;
  const std::string_view text = input.substr(0, kTextSize);
  const Tokenizer tokenizer(read(input.substr(kTextSize)));
  const std::vector<Token> tokens = tokenizer.encode(text);
  for (const Token token : tokens)
    expect(static_cast<size_t>(token) < tokenizer.size(), "a token is in the vocabulary");
  const std::string decoded = decode(tokenizer, tokens);
  expect(valid_utf8_length(decoded) == decoded.size(), "decoded text is UTF-8");
  for (const Token token : tokenizer.encode(text, {.add_special = false, .parse_special = false})) {
    expect(tokenizer.vocabulary().types[token] != TokenType::kControl || token == tokenizer.vocabulary().unknown,
           "plain text gives no control token");
  }
  GgufMetadata metadata;
  write_vocabulary(tokenizer.vocabulary(), metadata);
  expect(Tokenizer(read_vocabulary(metadata)).encode(text) == tokens, "GGUF keeps all that a tokenizer does");
}

}  // namespace nybble
