#include "text/detokenizer.h"

#include <utility>

namespace nybble {

Detokenizer::Detokenizer(Tokenizer tokenizer, bool starts_text)
    : tokenizer_(std::move(tokenizer)),
      drop_space_(starts_text && tokenizer_.vocabulary().space_prefix != SpacePrefix::kNever) {}

std::string Detokenizer::push(Token token) {
  pending_ += tokenizer_.piece(token);
  if (!pending_.empty() && std::exchange(drop_space_, false) && pending_.front() == ' ') pending_.erase(0, 1);
  return take_text(false);
}

std::string Detokenizer::finish() { return take_text(true); }

std::string Detokenizer::take_text(bool at_end) {
  std::string text;
  size_t taken = 0;
  while (taken < pending_.size()) {
    const Character character = first_character(std::string_view(pending_).substr(taken));
    if (character.cut_short && !at_end) break;
    append_utf8(text, character.code);
    taken += character.size;
  }
  pending_.erase(0, taken);
  return text;
}

std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens) {
  Detokenizer detokenizer(tokenizer, true);
  std::string text;
  for (const Token token : tokens) text += detokenizer.push(token);
  return text + detokenizer.finish();
}

}  // namespace nybble
