#include "text/word_pieces.h"

#include <utf8proc.h>

#include <algorithm>

#include "base/fail.h"
#include "text/utf8.h"

namespace nybble {
namespace {

utf8proc_category_t category(char32_t code) { return utf8proc_category(static_cast<utf8proc_int32_t>(code)); }

bool is_dropped(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return false;
  const utf8proc_category_t kind = category(code);
  return code == kReplacementCharacter || kind == UTF8PROC_CATEGORY_CC || kind == UTF8PROC_CATEGORY_CF ||
         kind == UTF8PROC_CATEGORY_CO;
}

}  // namespace

WordPieces::WordPieces(const Vocabulary& vocabulary) : vocabulary_(&vocabulary) {
  require(vocabulary.unknown != kNoToken, "a WordPiece vocabulary needs a token for unknown words");
  for (Token token = 0; token < std::ssize(vocabulary.tokens); ++token)
    if (vocabulary.types[token] == TokenType::kNormal) tokens_.emplace(vocabulary.tokens[token], token);
}

std::string WordPieces::normalize(std::string_view text) const {
  std::string result;
  while (!text.empty()) {
    const Character character = first_character(text);
    text.remove_prefix(character.size);
    if (is_dropped(character.code)) continue;
    const char32_t whole = is_white_space(character.code) ? U' ' : character.code;
    for (const char32_t code : vocabulary_->strip_accents ? decompose(whole) : std::u32string(1, whole)) {
      if (vocabulary_->strip_accents && category(code) == UTF8PROC_CATEGORY_MN) continue;
      append_utf8(result, vocabulary_->lower_case ? utf8proc_tolower(static_cast<utf8proc_int32_t>(code)) : code);
    }
  }
  return result;
}

void WordPieces::encode(std::string_view word, std::vector<Token>& tokens) const {
  if (word == " ") return;
  const size_t before = tokens.size();
  const auto characters = std::ranges::count_if(word, [](char byte) { return !is_continuation(byte); });
  // The mark is no part of the text's own alphabet.
  const bool is_plausible = characters <= kMostWordCharacters && word.find(kSpaceMark) == std::string_view::npos;
  if (is_plausible && spell(std::string(kSpaceMark).append(word), tokens)) return;
  tokens.resize(before);
  tokens.push_back(vocabulary_->unknown);
}

bool WordPieces::spell(std::string_view word, std::vector<Token>& tokens) const {
  while (!word.empty()) {
    std::string_view piece = word;
    while (!piece.empty() && !tokens_.contains(piece)) piece.remove_suffix(1);
    if (piece.empty()) return false;
    tokens.push_back(tokens_.at(piece));
    word.remove_prefix(piece.size());
  }
  return true;
}

}  // namespace nybble
