#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace nybble {

constexpr char32_t kReplacementCharacter = 0xFFFD;

/// Bytes `begin` to `end` of a text.
struct ByteRange {
  size_t begin = 0;
  size_t end = 0;
};

struct Character {
  char32_t code = kReplacementCharacter;
  size_t size = 1;  ///< In bytes.
  bool valid = false;
  bool cut_short = false;  ///< The text ended inside it.
};

constexpr bool is_continuation(char byte) { return (byte & 0xC0) == 0x80; }

/// Reads from a text that is not empty. A stray byte, or a broken sequence, is one invalid character.
Character first_character(std::string_view text);

/// The length of the longest beginning of `text` that is valid UTF-8.
size_t valid_utf8_length(std::string_view text);

void append_utf8(std::string& text, char32_t code);

/// Unicode's White_Space property.
bool is_white_space(char32_t code);

std::string_view skip_leading_space(std::string_view text);
std::string_view skip_trailing_space(std::string_view text);

/// The canonical parts of one character.
std::u32string decompose(char32_t code);

/// Unicode's form NFC of valid UTF-8.
std::string compose(std::string_view text);

}  // namespace nybble
