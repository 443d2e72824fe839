#include "text/jinja/text.h"

#include <utf8proc.h>

#include "text/utf8.h"

namespace nybble::jinja {
namespace {

utf8proc_int32_t plain(char32_t character) { return static_cast<utf8proc_int32_t>(code_of(character)); }

bool in_categories(char32_t character, utf8proc_category_t first, utf8proc_category_t last) {
  const utf8proc_category_t category = utf8proc_category(plain(character));
  return category >= first && category <= last;
}

void append_in_case(Text& text, char32_t character, bool upper) {
  const char32_t mark = character & kMark;
  if (upper && code_of(character) == U'ß') {
    text.append(2, U'S' | mark);
  } else {
    text += static_cast<char32_t>((upper ? utf8proc_toupper : utf8proc_tolower)(plain(character))) | mark;
  }
}

}  // namespace

Text from_utf8(std::string_view utf8, bool marked) {
  Text text;
  while (!utf8.empty()) {
    const Character character = first_character(utf8);
    text.push_back(character.code | (marked ? kMark : 0));
    utf8.remove_prefix(character.size);
  }
  return text;
}

std::string to_utf8(TextView text) {
  std::string utf8;
  for (const char32_t character : text) append_utf8(utf8, code_of(character));
  return utf8;
}

bool is_space(char32_t character) {
  const char32_t code = code_of(character);
  return is_white_space(code) || (code >= U'\x1C' && code <= U'\x1F');
}

bool is_digit(char32_t character) { return in_categories(character, UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_ND); }
bool is_letter(char32_t character) { return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LO); }
bool is_upper(char32_t character) { return in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_LU); }
bool is_lower(char32_t character) { return in_categories(character, UTF8PROC_CATEGORY_LL, UTF8PROC_CATEGORY_LL); }

bool is_printable(char32_t character) {
  return code_of(character) == U' ' || in_categories(character, UTF8PROC_CATEGORY_LU, UTF8PROC_CATEGORY_SO);
}

Text to_upper(TextView text) {
  return capitalize_words(text, [](char32_t) { return true; });
}

Text to_lower(TextView text) {
  Text result;
  for (const char32_t character : text) append_in_case(result, character, false);
  return result;
}

Text capitalize_words(TextView text, bool (*ends_word)(char32_t)) {
  Text result;
  bool starts_word = true;
  for (const char32_t character : text) {
    append_in_case(result, character, starts_word);
    starts_word = ends_word(character);
  }
  return result;
}

}  // namespace nybble::jinja
