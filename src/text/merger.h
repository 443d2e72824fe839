#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "text/byte_alphabet.h"
#include "text/index_table.h"
#include "text/vocabulary.h"

namespace nybble {

/// Byte-pair encoding of one word, for both kinds of vocabulary: the best pair of neighbours is joined until none can
/// be. The symbols form a linked list and the pairs a heap, so that a word of n bytes takes n log n steps.
class Merger {
  struct Symbol {
    Token token;
    int32_t begin, end;      ///< Bytes of the word.
    int32_t previous, next;  ///< Indices of symbols.
  };

  struct Proposal {
    float rank;
    int32_t left;
    int32_t end;  ///< Of the right symbol, when this was proposed.
    Token result;

    /// The greatest has the lowest rank, and of those lies leftmost.
    bool operator<(const Proposal& other) const { return rank != other.rank ? rank > other.rank : left > other.left; }
  };

 public:
  /// Memory that one word leaves for the next.
  struct Scratch {
    std::vector<Symbol> symbols;
    std::vector<Proposal> proposals;
  };

  /// The vocabulary must outlive this.
  explicit Merger(const Vocabulary& vocabulary);

  /// Appends the word's tokens.
  void encode(std::string_view word, Scratch& scratch, std::vector<Token>& tokens) const;

 private:
  struct Merge {
    Token left, right, result;
  };

  void index_spellings();
  void index_merges();
  [[nodiscard]] Token find(std::string_view spelling) const;
  [[nodiscard]] int32_t find_merge(Token left, Token right) const;
  [[nodiscard]] Token byte_token(char byte) const { return byte_tokens_.at(static_cast<uint8_t>(byte)); }

  void split_into_symbols(std::string_view word, std::vector<Symbol>& symbols) const;
  void propose(std::string_view word, int32_t index, Scratch& scratch) const;
  void merge(std::string_view word, Scratch& scratch) const;
  void fall_back_to_bytes(std::string_view character, std::vector<Token>& tokens) const;

  const Vocabulary* vocabulary_;
  IndexTable spellings_;
  IndexTable pairs_;
  std::vector<Merge> merges_;  ///< By rank.
  std::array<Token, kByteCount> byte_tokens_{};
};

}  // namespace nybble
