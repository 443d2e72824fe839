#pragma once

#include <span>
#include <string>

#include "text/tokenizer.h"

namespace nybble {

/// Turns tokens into text as they arrive. Every chunk is valid UTF-8; bytes that cannot be become U+FFFD.
class Detokenizer {
 public:
  /// `starts_text` drops the space that SentencePiece puts before a text: set it for a chat's reply, and
  /// not when the tokens continue a prompt.
  Detokenizer(Tokenizer tokenizer, bool starts_text);

  /// The text that this token completes, which may be none.
  std::string push(Token token);

  /// What is left after the last token.
  std::string finish();

 private:
  std::string take_text(bool at_end);

  Tokenizer tokenizer_;
  bool drop_space_;
  std::string pending_;
};

/// The text of a whole sequence, without its control tokens.
std::string decode(const Tokenizer& tokenizer, std::span<const Token> tokens);

}  // namespace nybble
