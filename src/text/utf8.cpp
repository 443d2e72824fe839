#include "text/utf8.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <bit>
#include <vector>

#include "base/fail.h"

namespace nybble {
namespace {

constexpr size_t kMaxCharacterSize = 4;

const utf8proc_uint8_t* bytes_of(std::string_view text) {
  return reinterpret_cast<const utf8proc_uint8_t*>(text.data());
}

}  // namespace

Character first_character(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text.front());
  const auto promised = static_cast<size_t>(std::countl_one(lead));
  if (promised == 0) return {.code = lead, .valid = true};
  if (promised == 1 || promised > kMaxCharacterSize) return {};
  size_t size = 1;
  while (size < std::min(promised, text.size()) && is_continuation(text[size])) ++size;
  if (size < promised) return {.size = size, .cut_short = size == text.size()};
  utf8proc_int32_t code = 0;
  if (utf8proc_iterate(bytes_of(text), static_cast<utf8proc_ssize_t>(size), &code) < 0) return {.size = size};
  return {.code = static_cast<char32_t>(code), .size = size, .valid = true};
}

size_t valid_utf8_length(std::string_view text) {
  size_t length = 0;
  while (length < text.size()) {
    const Character character = first_character(text.substr(length));
    if (!character.valid) break;
    length += character.size;
  }
  return length;
}

void append_utf8(std::string& text, char32_t code) {
  std::array<utf8proc_uint8_t, kMaxCharacterSize> bytes{};
  const auto size = utf8proc_encode_char(static_cast<utf8proc_int32_t>(code), bytes.data());
  for (int index = 0; index < size; ++index) text += static_cast<char>(bytes.at(index));
}

bool is_white_space(char32_t code) {
  if ((code >= '\t' && code <= '\r') || code == U'\x85') return true;
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(code));
  return category == UTF8PROC_CATEGORY_ZS || category == UTF8PROC_CATEGORY_ZL || category == UTF8PROC_CATEGORY_ZP;
}

std::string_view skip_leading_space(std::string_view text) {
  while (!text.empty()) {
    const Character first = first_character(text);
    if (!is_white_space(first.code)) break;
    text.remove_prefix(first.size);
  }
  return text;
}

std::string_view skip_trailing_space(std::string_view text) {
  while (!text.empty()) {
    size_t size = 1;
    while (size < std::min(kMaxCharacterSize, text.size()) && is_continuation(text[text.size() - size])) ++size;
    const Character last = first_character(text.substr(text.size() - size));
    if (last.size != size || !is_white_space(last.code)) break;
    text.remove_suffix(size);
  }
  return text;
}

std::u32string decompose(char32_t code) {
  std::array<utf8proc_int32_t, 4> parts{};  // No canonical decomposition is longer.
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(code), parts.data(), parts.size(),
                                             UTF8PROC_DECOMPOSE, nullptr);
  require(count >= 0 && std::cmp_less_equal(count, parts.size()), "cannot normalize the text");
  return {parts.begin(), parts.begin() + count};
}

// utf8proc's one-call form orders accents by a bubble sort, which is quadratic in a long run of them.
std::string compose(std::string_view text) {
  std::vector<utf8proc_int32_t> codes;
  while (!text.empty()) {
    const Character character = first_character(text);
    for (const char32_t part : decompose(character.code)) codes.push_back(static_cast<utf8proc_int32_t>(part));
    text.remove_prefix(character.size);
  }
  const auto accent_class = [](utf8proc_int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto run = codes.begin(); run != codes.end();) {
    const auto end = std::ranges::find(run, codes.end(), 0, accent_class);
    std::ranges::stable_sort(run, end, {}, accent_class);
    run = end == codes.end() ? end : end + 1;
  }
  constexpr auto kCompose = static_cast<utf8proc_option_t>(UTF8PROC_COMPOSE | UTF8PROC_STABLE);
  codes.resize(utf8proc_normalize_utf32(codes.data(), std::ssize(codes), kCompose));
  std::string composed;
  for (const utf8proc_int32_t code : codes) append_utf8(composed, code);
  return composed;
}

}  // namespace nybble
