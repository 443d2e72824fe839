#include <nlohmann/json.hpp>

#include "base/context.h"
#include "base/fail.h"
#include "files/json.h"
#include "text/text_file.h"
#include "text/tokenizer_json.h"
#include "text/vocabulary.h"

namespace nybble {
namespace {

using nlohmann::json;

constexpr std::string_view kTokenizerFile = "tokenizer.json";

/// A token is given by its text, or by an object with that as its "content". One that is already known stays.
void read_spelling(const json& config, const char* key, const Vocabulary& vocabulary, Token& token) {
  const json& value = member(config, key);
  const json& spelling = value.is_object() ? value.at("content") : value;
  if (token == kNoToken && !spelling.is_null()) token = find_token(vocabulary, spelling.get<std::string>());
}

void read_spellings(const json& config, Vocabulary& vocabulary) {
  read_spelling(config, "bos_token", vocabulary, vocabulary.bos);
  read_spelling(config, "eos_token", vocabulary, vocabulary.eos);
  read_spelling(config, "unk_token", vocabulary, vocabulary.unknown);
  read_spelling(config, "pad_token", vocabulary, vocabulary.padding);
}

void read_tokenizer_config(const json& config, Vocabulary& vocabulary) {
  read_spellings(config, vocabulary);
  const json& templates = member(config, "chat_template");
  if (templates.is_string()) templates.get_to(vocabulary.chat_template);
  for (const json& named : templates)
    if (member(named, "name") == "default") named.at("template").get_to(vocabulary.chat_template);
}

// Configurations often keep their class's default ids, which a smaller vocabulary lacks and so can never produce.
void read_ids(const json& config, Vocabulary& vocabulary) {
  const auto exists = [&](const json& id) { return id.is_number_unsigned() && id < vocabulary.tokens.size(); };
  for (const json& id : member(config, "eos_token_id")) {  // One number iterates as a list of one.
    if (!exists(id)) continue;
    vocabulary.end_tokens.push_back(token_id(id));
    if (vocabulary.eos == kNoToken) vocabulary.eos = token_id(id);
  }
  const json& bos = member(config, "bos_token_id");
  if (vocabulary.bos == kNoToken && exists(bos)) vocabulary.bos = token_id(bos);
}

void read_model_config(const json& config, Vocabulary& vocabulary) {
  read_ids(config, vocabulary);
  if (const json& text = member(config, "text_config"); text.is_object()) read_model_config(text, vocabulary);
  if (const json& size = member(config, "vocab_size"); size.is_number_unsigned())
    pad_vocabulary(vocabulary, size.get<size_t>());
}

void read_if_present(const std::filesystem::path& path, Vocabulary& vocabulary,
                     void (*read)(const json&, Vocabulary&)) {
  if (!std::filesystem::exists(path)) return;
  const json contents = read_json(path);
  with_context(path.string(), [&] { read(contents, vocabulary); });
}

}  // namespace

bool has_vocabulary(const std::filesystem::path& folder) { return std::filesystem::exists(folder / kTokenizerFile); }

Vocabulary read_vocabulary(const std::filesystem::path& folder) {
  require(has_vocabulary(folder), "{}: there is no {}; transformers' save_pretrained makes one from other forms",
          folder.string(), kTokenizerFile);
  Vocabulary vocabulary;
  read_if_present(folder / kTokenizerFile, vocabulary,
                  [](const json& root, Vocabulary& result) { result = parse_tokenizer_json(root); });
  read_if_present(folder / "tokenizer_config.json", vocabulary, read_tokenizer_config);
  read_if_present(folder / "special_tokens_map.json", vocabulary, read_spellings);
  read_if_present(folder / "generation_config.json", vocabulary, read_ids);
  read_if_present(folder / "config.json", vocabulary, read_model_config);
  if (const auto path = folder / "chat_template.jinja"; std::filesystem::exists(path))
    vocabulary.chat_template = read_text_file(path);
  with_context(folder.string(), [&] { validate(vocabulary); });
  mark_special_tokens(vocabulary);
  return vocabulary;
}

}  // namespace nybble
