// Templates see strings as Python does, as code points. Each also carries a mark that says whether it came from a
// message. Comparisons ignore the mark and copies keep it, so it survives any slicing and joining that a template does.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace nybble::jinja {

constexpr char32_t kMark = char32_t{1} << 31;

constexpr char32_t code_of(char32_t character) { return character & ~kMark; }
constexpr bool is_marked(char32_t character) { return (character & kMark) != 0; }

struct IgnoreMarks : std::char_traits<char32_t> {
  static constexpr bool eq(char32_t left, char32_t right) { return code_of(left) == code_of(right); }
  static constexpr bool lt(char32_t left, char32_t right) { return code_of(left) < code_of(right); }

  static constexpr int compare(const char32_t* left, const char32_t* right, size_t size) {
    const auto [in_left, in_right] = std::mismatch(left, left + size, right, eq);
    if (in_left == left + size) return 0;
    return lt(*in_left, *in_right) ? -1 : 1;
  }

  static constexpr const char32_t* find(const char32_t* text, size_t size, char32_t wanted) {
    const char32_t* found = std::find_if(text, text + size, [&](char32_t character) { return eq(character, wanted); });
    return found == text + size ? nullptr : found;
  }
};

using Text = std::basic_string<char32_t, IgnoreMarks>;
using TextView = std::basic_string_view<char32_t, IgnoreMarks>;
constexpr size_t kNowhere = TextView::npos;

Text from_utf8(std::string_view utf8, bool marked = false);
std::string to_utf8(TextView text);

/// These follow Python's str methods, except that case changes one character at a time (but for the German ß).
bool is_space(char32_t character);
bool is_digit(char32_t character);
bool is_letter(char32_t character);
bool is_upper(char32_t character);
bool is_lower(char32_t character);
bool is_printable(char32_t character);
Text to_upper(TextView text);
Text to_lower(TextView text);

/// Upper case at the start and after each character that `ends_word` accepts; lower case elsewhere.
Text capitalize_words(TextView text, bool (*ends_word)(char32_t));

}  // namespace nybble::jinja
