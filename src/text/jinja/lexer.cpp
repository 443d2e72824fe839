#include "text/jinja/lexer.h"

#include <array>
#include <charconv>

#include "base/fail.h"

namespace nybble::jinja {
namespace {

constexpr size_t kMaxNameSize = 128;
constexpr auto kLongSymbols = std::to_array<TextView>({U"//", U"**", U"==", U"!=", U"<=", U">="});

bool is_ascii_digit(char32_t character) { return character >= U'0' && character <= U'9'; }
bool is_in_name(char32_t character) { return is_letter(character) || is_digit(character) || character == U'_'; }

/// Every kind of line end becomes \n, and one at the very end is dropped, as is a byte order mark.
Text normalize(TextView source) {
  Text text;
  for (size_t at = source.starts_with(U'\uFEFF') ? 1 : 0; at < source.size(); ++at)
    if (!source.substr(at).starts_with(U"\r\n")) text += source[at] == U'\r' ? U'\n' : source[at];
  if (text.ends_with(U'\n')) text.pop_back();
  return text;
}

class Lexer {
 public:
  explicit Lexer(TextView source) : source_(source) {}

  std::vector<Lexeme> run() && {
    while (at_ < source_.size()) {
      const size_t tag = find_tag();
      read_text(tag);
      if (tag < source_.size()) read_tag();
    }
    add(Lexeme::Kind::kEnd, Value(U"the end"));
    return std::move(lexemes_);
  }

 private:
  [[nodiscard]] char32_t peek(size_t offset = 0) const {
    return at_ + offset < source_.size() ? source_[at_ + offset] : 0;
  }

  bool take(TextView text) {
    const bool found = source_.substr(at_).starts_with(text);
    if (found) at_ += text.size();
    return found;
  }

  TextView take_while(bool (*accepts)(char32_t)) {
    const size_t begin = at_;
    while (at_ < source_.size() && accepts(source_[at_])) ++at_;
    return source_.substr(begin, at_ - begin);
  }

  int line() {
    for (; counted_ < at_; ++counted_) line_ += source_[counted_] == U'\n' ? 1 : 0;
    return line_;
  }

  void add(Lexeme::Kind kind, Value value) {
    lexemes_.push_back({.kind = kind, .line = line(), .value = std::move(value)});
  }

  void expect(bool condition, std::string_view problem) {
    if (!condition) fail("line {}: {}", line(), problem);
  }

  [[nodiscard]] size_t find_tag() const {
    for (size_t at = at_; at + 1 < source_.size(); ++at)
      if (source_[at] == U'{' && TextView(U"{%#").find(source_[at + 1]) != kNowhere) return at;
    return source_.size();
  }

  /// The text before `tag` loses all its trailing space to a minus sign, and else the indentation of a block or
  /// comment.
  void read_text(size_t tag) {
    const TextView opening = source_.substr(tag, 3);
    size_t end = tag;
    if (opening.ends_with(U'-')) {
      while (end > at_ && is_space(source_[end - 1])) --end;
    } else if (!opening.empty() && !opening.ends_with(U'+') && !opening.starts_with(U"{{")) {
      while (end > at_ && is_space(source_[end - 1]) && source_[end - 1] != U'\n') --end;
      if (end > 0 && source_[end - 1] != U'\n') end = tag;
    }
    if (end > at_) add(Lexeme::Kind::kText, Value(source_.substr(at_, end - at_)));
    at_ = tag;
  }

  TextView take_opening() {
    const TextView opening = source_.substr(at_, 2);
    at_ += 2;
    if (peek() == U'-' || peek() == U'+') ++at_;
    return opening;
  }

  bool take_closing(TextView closing, bool trims_newline) {
    const char32_t sign = peek();
    const size_t offset = sign == U'-' || (sign == U'+' && trims_newline) ? 1 : 0;
    if (!source_.substr(at_ + offset).starts_with(closing)) return false;
    at_ += offset + closing.size();
    if (sign == U'-') take_while(is_space);
    if (offset == 0 && trims_newline) take(U"\n");
    return true;
  }

  /// Takes a whole tag that holds only `name`.
  bool take_block(TextView name, bool trims_newline) {
    const size_t begin = at_;
    if (take_opening() == U"{%") {
      take_while(is_space);
      const bool named = take(name);
      take_while(is_space);
      if (named && take_closing(U"%}", trims_newline)) return true;
    }
    at_ = begin;
    return false;
  }

  void read_tag() {
    if (take_block(U"raw", false)) {
      read_raw();
    } else if (const TextView opening = take_opening(); opening == U"{#") {
      for (; !take_closing(U"#}", true); ++at_) expect(at_ < source_.size(), "a comment is not closed");
    } else {
      add(Lexeme::Kind::kSymbol, Value(opening));
      read_code(opening == U"{%");
    }
  }

  void read_raw() {
    const size_t begin = at_;
    for (size_t tag = source_.find(U"{%", begin); tag != kNowhere; tag = source_.find(U"{%", tag + 1)) {
      at_ = tag;
      if (!take_block(U"endraw", true)) continue;
      const size_t after = std::exchange(at_, begin);
      read_text(tag);
      at_ = after;
      return;
    }
    expect(false, "a raw block is not closed");
  }

  void read_code(bool is_block) {
    const TextView closing = is_block ? U"%}" : U"}}";
    open_brackets_ = 0;
    for (take_while(is_space); open_brackets_ > 0 || !take_closing(closing, is_block); take_while(is_space)) {
      expect(at_ < source_.size(), "a tag is not closed");
      if (peek() == U'"' || peek() == U'\'') {
        read_string();
      } else if (is_ascii_digit(peek())) {
        read_number();
      } else if (is_in_name(peek())) {
        add(Lexeme::Kind::kName, Value(take_while(is_in_name)));
        expect(lexemes_.back().value.length() <= kMaxNameSize, "a name is too long");
      } else {
        read_symbol();
      }
    }
    add(Lexeme::Kind::kSymbol, Value(closing));
  }

  void read_symbol() {
    const TextView symbol = source_.substr(at_, std::ranges::count(kLongSymbols, source_.substr(at_, 2)) + 1);
    if (TextView(U"([{").find(symbol) != kNowhere) ++open_brackets_;
    if (TextView(U")]}").find(symbol) != kNowhere) --open_brackets_;
    at_ += symbol.size();
    add(Lexeme::Kind::kSymbol, Value(symbol));
  }

  void skip_digits() {
    while (is_ascii_digit(peek()) || (peek() == U'_' && is_ascii_digit(peek(1)))) ++at_;
  }

  void read_number() {
    const size_t begin = at_;
    skip_digits();
    const size_t whole_end = at_;
    if (source_[begin - 1] != U'.') {  // In items.0.1 each number is an index.
      if (is_ascii_digit(peek(1)) && take(U".")) skip_digits();
      const size_t digits = peek(1) == U'-' || peek(1) == U'+' ? 2 : 1;
      if ((peek() == U'e' || peek() == U'E') && is_ascii_digit(peek(digits))) at_ += digits;
      skip_digits();
    }
    std::string text = to_utf8(source_.substr(begin, at_ - begin));
    std::erase(text, '_');
    add(Lexeme::Kind::kLiteral, at_ == whole_end ? Value(parse<int64_t>(text)) : Value(parse<double>(text)));
  }

  template <class Number>
  Number parse(std::string_view text, auto... base) {
    Number number = 0;
    const char* end = std::to_address(text.end());
    const auto result = std::from_chars(std::to_address(text.begin()), end, number, base...);
    expect(result.ec == std::errc() && result.ptr == end, "a number is malformed or too large");
    return number;
  }

  void read_string() {
    const TextView quote = source_.substr(at_++, 1);
    Text text;
    while (!take(quote)) {
      expect(at_ < source_.size(), "a string is not closed");
      if (take(U"\\\n")) continue;
      text += take(U"\\") ? read_escape() : source_[at_++];
    }
    add(Lexeme::Kind::kLiteral, Value(std::move(text)));
  }

  char32_t read_escape() {
    if (const size_t index = TextView(U"ntrabfv\\'\"").find(peek()); index != kNowhere) {
      ++at_;
      return TextView(U"\n\t\r\a\b\f\v\\'\"")[index];
    }
    const size_t octal_digits = std::min(source_.substr(at_, 3).find_first_not_of(U"01234567"), size_t{3});
    if (octal_digits > 0) return read_code_point(octal_digits, 8);
    if (take(U"x")) return read_code_point(2, 16);
    if (take(U"u")) return read_code_point(4, 16);
    if (take(U"U")) return read_code_point(8, 16);
    return U'\\';  // An unknown escape stays as it is.
  }

  char32_t read_code_point(size_t digits, int base) {
    expect(at_ + digits <= source_.size(), "a string is not closed");
    const auto code = parse<uint32_t>(to_utf8(source_.substr(at_, digits)), base);
    expect(code < 0xD800 || (code > 0xDFFF && code <= 0x10FFFF), "an escape is not a character");
    at_ += digits;
    return code;
  }

  TextView source_;
  size_t at_ = 0;
  size_t counted_ = 0;  // How far line_ has been counted.
  int line_ = 1;
  int open_brackets_ = 0;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  const Text text = normalize(from_utf8(source));
  return Lexer(text).run();
}

}  // namespace nybble::jinja
