#include "text/byte_alphabet.h"

#include <array>
#include <cstdint>

#include "text/utf8.h"

namespace nybble {
namespace {

struct Alphabet {
  std::array<char32_t, kByteCount> code_of_byte{};
  std::array<int16_t, size_t{2} * kByteCount> byte_of_code{};  // Negative outside the alphabet.
};

constexpr Alphabet kAlphabet = [] {
  Alphabet alphabet;
  alphabet.byte_of_code.fill(-1);
  char32_t substitute = kByteCount;
  for (char32_t byte = 0; byte < kByteCount; ++byte) {
    const bool printable = (byte >= U'!' && byte <= U'~') || (byte >= U'¡' && byte != U'\xAD');
    const char32_t code = printable ? byte : substitute++;
    alphabet.code_of_byte.at(byte) = code;
    alphabet.byte_of_code.at(code) = static_cast<int16_t>(byte);
  }
  return alphabet;
}();

}  // namespace

std::string spell_bytes(std::string_view bytes) {
  std::string spelling;
  for (const char byte : bytes) append_utf8(spelling, kAlphabet.code_of_byte.at(static_cast<uint8_t>(byte)));
  return spelling;
}

std::string bytes_of_spelling(std::string_view spelling) {
  std::string bytes;
  while (!spelling.empty()) {
    const Character character = first_character(spelling);
    if (character.code < kAlphabet.byte_of_code.size() && kAlphabet.byte_of_code.at(character.code) >= 0) {
      bytes += static_cast<char>(kAlphabet.byte_of_code.at(character.code));
    } else {
      bytes += spelling.substr(0, character.size);
    }
    spelling.remove_prefix(character.size);
  }
  return bytes;
}

}  // namespace nybble
