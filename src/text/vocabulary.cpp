#include "text/vocabulary.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <string_view>

#include "base/fail.h"
#include "text/byte_alphabet.h"
#include "text/word_rules.h"

namespace nybble {
namespace {

// Chat models end a turn with one of these, but their files often name only the token that ends a document.
constexpr auto kEndSpellings = std::to_array<std::string_view>(
    {"<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|end|>", "<|return|>",
     "<|call|>", "<end_of_turn>", "<turn|>", "<｜end▁of▁sentence｜>"});

// Gemma 4 marks its thoughts and calls with these. Its tokenizer calls them special, but a reply makes no sense
// without.
constexpr auto kShownSpellings =
    std::to_array<std::string_view>({"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"});

constexpr std::string_view kChatMl =
    "{% for message in messages %}{{ '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}"
    "{% endfor %}{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}";

bool looks_like_control(std::string_view spelling) {
  return (spelling.starts_with("<|") && spelling.ends_with("|>")) ||
         (spelling.starts_with("<｜") && spelling.ends_with("｜>"));
}

Token add_token(Vocabulary& vocabulary, std::string spelling, TokenType type) {
  vocabulary.tokens.push_back(std::move(spelling));
  vocabulary.types.push_back(type);
  return static_cast<Token>(vocabulary.tokens.size() - 1);
}

void require_supported_size(size_t size) {
  require(size <= kMaxVocabularySize, "a vocabulary of {} tokens is over the limit of {}", size, kMaxVocabularySize);
}

}  // namespace

Vocabulary synthetic_vocabulary(size_t size) {
  require_supported_size(size);
  Vocabulary vocabulary{.chat_template = std::string(kChatMl)};
  apply_word_rule("gpt-2", vocabulary);
  for (int byte = 0; byte < kByteCount; ++byte)
    add_token(vocabulary, spell_bytes(std::string(1, static_cast<char>(byte))), TokenType::kNormal);
  vocabulary.bos = add_token(vocabulary, "<|endoftext|>", TokenType::kControl);
  add_token(vocabulary, "<|im_start|>", TokenType::kControl);
  vocabulary.eos = add_token(vocabulary, "<|im_end|>", TokenType::kControl);
  require(size > vocabulary.tokens.size(), "a synthetic vocabulary needs more than {} tokens, not {}",
          vocabulary.tokens.size(), size);

  // The rest are " a" to " z", " aa" and so on, so that whatever a model picks shows as text.
  constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";
  const size_t first_word = vocabulary.tokens.size();
  for (size_t index = 0; vocabulary.tokens.size() < size; ++index) {
    const size_t parent = index / kLetters.size();
    const std::string stem = vocabulary.tokens[parent == 0 ? ' ' : first_word + parent - 1];
    const char letter = kLetters[index % kLetters.size()];
    add_token(vocabulary, stem + letter, TokenType::kNormal);
    vocabulary.merges.push_back(stem + ' ' + letter);
  }
  mark_special_tokens(vocabulary);
  return vocabulary;
}

void pad_vocabulary(Vocabulary& vocabulary, size_t size) {
  require_supported_size(size);
  while (vocabulary.tokens.size() < size) {
    add_token(vocabulary, fmt::format("[PAD{}]", vocabulary.tokens.size()), TokenType::kUnused);
    if (!vocabulary.scores.empty()) vocabulary.scores.push_back(0);
  }
}

void mark_special_tokens(Vocabulary& vocabulary) {
  // Where <|return|> ends the reply, <|end|> only ends one of its parts.
  const bool replies_have_parts = std::ranges::count(vocabulary.tokens, "<|return|>") > 0;
  std::vector<Token>& ends = vocabulary.end_tokens;
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token) {
    TokenType& type = vocabulary.types[token];
    const std::string_view spelling = vocabulary.tokens[token];
    const bool is_end = token == vocabulary.eos || std::ranges::count(kEndSpellings, spelling) > 0;
    const bool is_added = type == TokenType::kUserDefined || type == TokenType::kControl;
    if (looks_like_control(spelling) ? is_added || is_end : is_added && is_end) type = TokenType::kControl;
    if (is_added && std::ranges::count(kShownSpellings, spelling) > 0) type = TokenType::kUserDefined;
    if (is_end && type == TokenType::kControl && !(replies_have_parts && spelling == "<|end|>")) ends.push_back(token);
  }
  if (vocabulary.eos != kNoToken) ends.push_back(vocabulary.eos);
  std::ranges::sort(ends);
  ends.erase(std::unique(ends.begin(), ends.end()), ends.end());
}

void validate(const Vocabulary& vocabulary) {
  const size_t size = vocabulary.tokens.size();
  require(size > 0, "the vocabulary has no tokens");
  require_supported_size(size);
  require(vocabulary.types.size() == size, "the vocabulary has {} tokens but {} token types", size,
          vocabulary.types.size());
  require(vocabulary.scores.empty() || vocabulary.scores.size() == size, "the vocabulary has {} tokens but {} scores",
          size, vocabulary.scores.size());
  require(std::ranges::none_of(vocabulary.scores, [](float score) { return std::isnan(score); }),
          "the vocabulary has a score that is NaN");

  const auto check = [&](Token token, std::string_view role) {
    require(static_cast<size_t>(token) < size, "the {} token {} is outside the vocabulary of {}", role, token, size);
  };
  if (vocabulary.bos != kNoToken || vocabulary.add_bos) check(vocabulary.bos, "BOS");
  if (vocabulary.eos != kNoToken || vocabulary.add_eos) check(vocabulary.eos, "EOS");
  if (vocabulary.unknown != kNoToken) check(vocabulary.unknown, "unknown");
  if (vocabulary.padding != kNoToken) check(vocabulary.padding, "padding");
  for (const Token token : vocabulary.end_tokens) check(token, "end-of-generation");
  for (const Token token : vocabulary.absorb_space_before) check(token, "left-stripping");
  for (const Token token : vocabulary.absorb_space_after) check(token, "right-stripping");
}

}  // namespace nybble
