// Byte-level vocabularies spell each byte as one visible character: printable Latin-1 stands for itself, and the other
// bytes take the code points from U+0100 on.
#pragma once

#include <string>
#include <string_view>

namespace nybble {

constexpr int kByteCount = 256;

std::string spell_bytes(std::string_view bytes);

/// The inverse of `spell_bytes`. Characters outside the alphabet stand for themselves.
std::string bytes_of_spelling(std::string_view spelling);

}  // namespace nybble
