#pragma once

#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "text/vocabulary.h"

namespace nybble {

/// Cuts before and after each space, each punctuation mark and each Chinese character.
constexpr std::string_view kWordPiecePattern =
    R"([ \p{P}!-/:-@\[-`{-~\x{3400}-\x{4DBF}\x{4E00}-\x{9FFF}\x{F900}-\x{FAFF})"
    R"(\x{20000}-\x{2A6DF}\x{2A700}-\x{2B81F}\x{2B920}-\x{2CEAF}\x{2F800}-\x{2FA1F}])";

/// BERT's own limit, which also bounds the search.
constexpr int kMostWordCharacters = 100;

/// BERT's encoding: the longest token that fits is taken again and again, and a word that cannot be finished so is
/// unknown as a whole. As in GGUF files, a token that starts a word has a space mark, and one that goes on has none.
class WordPieces {
 public:
  /// The vocabulary must outlive this.
  explicit WordPieces(const Vocabulary& vocabulary);

  /// Drops control characters and invalid bytes, makes all white space plain, and folds what the vocabulary asks for.
  [[nodiscard]] std::string normalize(std::string_view text) const;

  /// Appends the word's tokens.
  void encode(std::string_view word, std::vector<Token>& tokens) const;

 private:
  [[nodiscard]] bool spell(std::string_view word, std::vector<Token>& tokens) const;

  const Vocabulary* vocabulary_;
  std::unordered_map<std::string_view, Token> tokens_;
};

}  // namespace nybble
