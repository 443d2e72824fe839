#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/utf8.h"
#include "text/vocabulary.h"

namespace nybble {

struct EncodeOptions {
  bool add_special = true;           ///< Adds the BOS and EOS tokens that the vocabulary asks for.
  bool parse_special = true;         ///< Reads the text of a control token as that token...
  std::span<const ByteRange> plain;  ///< ...unless it overlaps one of these ranges, which are in order.
};

/// Turns text into tokens and back. Copies are cheap and share their tables; any thread may use one.
class Tokenizer {
 public:
  explicit Tokenizer(Vocabulary vocabulary);

  [[nodiscard]] const Vocabulary& vocabulary() const;
  [[nodiscard]] size_t size() const { return vocabulary().tokens.size(); }

  /// Takes any bytes: those that are not UTF-8 become byte tokens.
  [[nodiscard]] std::vector<Token> encode(std::string_view text, const EncodeOptions& options = {}) const;

  /// The bytes that a token stands for, which may be part of a character; none for control and unused tokens.
  /// Throws for an id outside the vocabulary. Detokenizer makes text of them.
  [[nodiscard]] std::string piece(Token token) const;

  [[nodiscard]] bool ends_generation(Token token) const;

 private:
  class Tables;
  std::shared_ptr<const Tables> tables_;
};

}  // namespace nybble
