#include "text/jinja/printing.h"

#include <cmath>

#include "base/fail.h"
#include "text/jinja/operators.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

constexpr char32_t kFirstAstral = 0x10000;

Text number_text(const Value& value) {
  if (value.kind() == Kind::kInteger) return from_utf8(std::to_string(value.integer()));
  if (std::isnan(value.number())) return U"nan";
  const std::string shortest = fmt::format("{}", value.number());
  return from_utf8(shortest.find_first_of(".en") == std::string::npos ? shortest + ".0" : shortest);
}

/// Writes nested values. Python's notation and JSON differ in little but how they spell the leaves.
class Writer {
 public:
  Writer(bool json, const JsonStyle& style, Context& context) : json_(json), style_(&style), context_(&context) {}

  Text write_all(const Value& value) && {
    write(value);
    return std::move(out_);
  }

 private:
  void put(TextView text) { context_->append(out_, text); }

  void write(const Value& value) {
    if (value.is_string()) {
      write_string(value.text());
    } else if (value.is_sequence()) {
      write_items(value);
    } else if (value.kind() == Kind::kDict) {
      write_entries(value.entries());
    } else {
      put(json_ ? json_leaf(value) : python_leaf(value));
    }
  }

  static Text json_leaf(const Value& value) {
    if (value.kind() == Kind::kNone) return U"null";
    if (value.kind() == Kind::kBool) return value.is_true() ? U"true" : U"false";
    if (!value.is_number()) value.fail_kind("something that JSON can hold");
    if (std::isnan(value.number())) return U"NaN";
    if (std::isinf(value.number())) return value.number() < 0 ? U"-Infinity" : U"Infinity";
    return number_text(value);
  }

  static Text python_leaf(const Value& value) {
    if (!value.is_defined()) return U"Undefined";
    if (value.kind() == Kind::kNone) return U"None";
    if (value.kind() == Kind::kBool) return value.is_true() ? U"True" : U"False";
    return value.is_number() ? number_text(value) : U"<object>";  // Python would show an address.
  }

  void start_line() {
    if (!style_->indent) return;
    put(U"\n");
    for (int level = 0; level < depth_; ++level) put(*style_->indent);
  }

  void write_each(const auto& elements, const auto& write_one) {
    if (elements.empty()) return;
    ++depth_;
    for (const auto& element : elements) {
      if (&element != elements.data()) put(style_->item_separator);
      start_line();
      write_one(element);
    }
    --depth_;
    start_line();
  }

  void write_items(const Value& list) {
    const bool tuple = !json_ && list.kind() == Kind::kTuple;
    put(tuple ? U"(" : U"[");
    write_each(list.items(), [&](const Value& item) { write(item); });
    if (tuple && list.length() == 1) put(U",");
    put(tuple ? U")" : U"]");
  }

  void write_entries(Entries entries) {
    if (style_->sort_keys) sort_entries(entries, false, *context_);
    put(U"{");
    write_each(entries, [&](const auto& entry) {
      write(json_ && !entry.first.is_string() ? Value(json_leaf(entry.first)) : entry.first);
      put(style_->key_separator);
      write(entry.second);
    });
    put(U"}");
  }

  void write_string(TextView text) {
    const bool double_quotes = json_ || (text.find(U'\'') != TextView::npos && text.find(U'"') == TextView::npos);
    const TextView quote = double_quotes ? U"\"" : U"'";
    context_->scan(text.size());
    put(quote);
    for (const char32_t character : text) {
      const std::string escaped = escape_sequence(code_of(character), quote.front());
      if (escaped.empty()) {
        out_ += character;
      } else {
        put(from_utf8(escaped, is_marked(character)));
      }
    }
    put(quote);
  }

  /// Empty for a character that stands for itself.
  [[nodiscard]] std::string escape_sequence(uint32_t code, char32_t quote) const {
    if (code == quote || code == '\\') return {'\\', static_cast<char>(code)};
    if (code >= ' ' && code <= '~') return {};
    const std::u32string_view named = json_ ? U"\n\r\t\b\f" : U"\n\r\t";
    if (const size_t index = named.find(code); index != std::u32string_view::npos)
      return {'\\', std::string_view("nrtbf")[index]};
    if (json_ ? code > ' ' && !style_->ensure_ascii : is_printable(code)) return {};
    if (!json_ && code <= 0xFF) return fmt::format("\\x{:02x}", code);
    if (code < kFirstAstral) return fmt::format("\\u{:04x}", code);
    if (!json_) return fmt::format("\\U{:08x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD800 + ((code - kFirstAstral) >> 10), 0xDC00 + (code & 0x3FF));
  }

  bool json_;
  const JsonStyle* style_;
  Context* context_;
  Text out_;
  int depth_ = 0;
};

}  // namespace

void print(Text& out, const Value& value, Context& context) {
  if (value.is_string()) {
    context.append(out, value.text());
  } else if (value.is_defined()) {
    context.append(out, represent(value, context));
  }
}

Text to_text(const Value& value, Context& context) {
  Text text;
  print(text, value, context);
  return text;
}

Text represent(const Value& value, Context& context) {
  const JsonStyle plain;
  return Writer(false, plain, context).write_all(value);
}

Text to_json(const Value& value, const JsonStyle& style, Context& context) {
  return Writer(true, style, context).write_all(value);
}

Value escape(const Value& value, Context& context) {
  if (value.kind() == Kind::kMarkup) return value;
  Text escaped;
  for (const char32_t character : to_text(value, context)) {
    switch (code_of(character)) {
      case U'&': escaped += U"&amp;"; break;
      case U'<': escaped += U"&lt;"; break;
      case U'>': escaped += U"&gt;"; break;
      case U'"': escaped += U"&#34;"; break;
      case U'\'': escaped += U"&#39;"; break;
      default: escaped += character;
    }
  }
  return Value(std::move(escaped), Kind::kMarkup);
}

}  // namespace nybble::jinja
