#pragma once

#include <optional>

#include "text/jinja/context.h"
#include "text/jinja/value.h"

namespace nybble::jinja {

/// Python's str(); an undefined value is empty.
void print(Text& out, const Value& value, Context& context);
Text to_text(const Value& value, Context& context);

/// Python's repr().
Text represent(const Value& value, Context& context);

/// The arguments of Python's json.dumps().
struct JsonStyle {
  bool ensure_ascii = false;
  bool sort_keys = false;
  std::optional<Text> indent;
  Text item_separator = U", ";
  Text key_separator = U": ";
};

Text to_json(const Value& value, const JsonStyle& style, Context& context);

/// Escapes for HTML, unless the value is markup already.
Value escape(const Value& value, Context& context);

/// Python's `pattern % arguments`.
Text format_percents(TextView pattern, const Value& arguments, Context& context);

/// Python's `pattern.format(...)`.
Text format_braces(const Call& call);

}  // namespace nybble::jinja
