// Filters of strings and numbers.
#include <charconv>
#include <cmath>
#include <optional>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

Value default_filter(const Call& call) {
  const auto [fallback, also_if_false] = call.bind(U"default_value", U"boolean");
  if (also_if_false.is_true() ? call.self.is_true() : call.self.is_defined()) return call.self;
  return call.positional.empty() && !fallback.is_defined() ? Value(U"") : fallback;
}

/// An indent is given as a string, or as a number of spaces.
Text indentation(const Value& width, Context& context) {
  return to_text(width.is_string() ? width : apply(Operator::kMultiply, Value(U" "), width, context), context);
}

Value json_filter(const Call& call) {
  const auto [ensure_ascii, indent, separators, sort_keys] =
      call.bind(U"ensure_ascii", U"indent", U"separators", U"sort_keys");
  JsonStyle style{.ensure_ascii = ensure_ascii.is_true(), .sort_keys = sort_keys.is_true()};
  if (indent.is_given()) {
    style.indent = indentation(indent, call.context());
    style.item_separator = U",";
  }
  if (separators.is_given()) {
    if (separators.items().size() != 2) separators.fail_kind("two separators");
    style.item_separator = to_text(separators.items()[0], call.context());
    style.key_separator = to_text(separators.items()[1], call.context());
  }
  return Value(to_json(call.self, style, call.context()));
}

Value indent_filter(const Call& call) {
  Context& context = call.context();
  const auto [width, first, blank] = call.bind(U"width", U"first", U"blank");
  const Text indent = indentation(width.is_defined() ? width : Value::count(4), context);
  const Value lines = as_string_method(U"splitlines", {.in = call.in, .self = Value(Text(call.self.text()) + U"\n")});
  Text out = first.is_true() ? indent : Text();
  for (const Value& line : lines.items()) {
    if (&line != lines.items().data()) {
      context.append(out, U"\n");
      if (line.is_true() || blank.is_true()) context.append(out, indent);
    }
    context.append(out, line.text());
  }
  return Value(std::move(out));
}

Value replace_filter(const Call& call) {
  const auto [old_text, new_text, count] = call.bind(U"old", U"new", U"count");
  const Items arguments{Value(to_text(old_text, call.context())), Value(to_text(new_text, call.context())), count};
  return as_string_method(U"replace", {.in = call.in, .self = call.self, .positional = arguments});
}

Value title_filter(const Call& call) {
  return Value(capitalize_words(to_text(call.self, call.context()), [](char32_t character) {
    return is_space(character) || TextView(U"-({[<").find(character) != TextView::npos;
  }));
}

Value format_filter(const Call& call) {
  return Value(
      format_percents(to_text(call.self, call.context()), Value(call.positional, Kind::kTuple), call.context()));
}

template <class Number>
std::optional<Number> parse(const Call& call) {
  const std::string text = to_utf8(as_string_method(U"strip", {.in = call.in, .self = call.self}).text());
  const std::string_view digits = std::string_view(text).substr(text.starts_with('+') ? 1 : 0);
  const char* end = std::to_address(digits.end());
  Number number = 0;
  const auto result = std::from_chars(std::to_address(digits.begin()), end, number);
  return result.ec == std::errc() && result.ptr == end ? std::optional(number) : std::nullopt;
}

std::optional<double> as_float(const Call& call) {
  if (call.self.is_string()) return parse<double>(call);
  return call.self.is_number() || !call.self.is_defined() ? std::optional(call.self.number()) : std::nullopt;
}

Value float_filter(const Call& call) {
  const Value fallback = call.bind(U"default")[0];
  if (const auto number = as_float(call)) return Value(*number);
  return fallback.is_defined() ? fallback : Value(0.0);
}

Value int_filter(const Call& call) {
  const Value fallback = call.bind(U"default")[0];
  if (call.self.is_integral()) return Value(call.self.integer());
  if (const auto integer = call.self.is_string() ? parse<int64_t>(call) : std::nullopt) return Value(*integer);
  const std::optional<double> number = as_float(call);
  if (!number || !std::isfinite(*number)) return fallback.is_defined() ? fallback : Value::count(0);
  require(std::abs(*number) < 0x1p63, "an integer needs more than 64 bits");
  return Value(static_cast<int64_t>(*number));
}

Value abs_filter(const Call& call) {
  return apply(call.self.number() < 0 ? Operator::kSubtract : Operator::kAdd, Value::count(0), call.self,
               call.context());
}

Value round_filter(const Call& call) {
  constexpr int64_t kMaxDigits = 17;
  const auto [precision, method] = call.bind(U"precision", U"method");
  const int64_t digits = precision.integer_or(0);
  require(digits >= 0 && digits <= kMaxDigits, "rounding to {} digits is not supported", digits);
  const TextView how = method.is_defined() ? method.text() : U"common";
  if (how == U"common") {
    if (call.self.is_integral()) return Value(call.self.integer());
    // Like Python, this rounds the exact decimal expansion.
    const Value decimal(from_utf8(fmt::format("{:.{}f}", call.self.number(), digits)));
    return float_filter({.in = call.in, .self = decimal});
  }
  require(how == U"floor" || how == U"ceil", "round's method must be common, ceil or floor");
  const double scale = std::pow(10.0, digits);
  return Value((how == U"floor" ? std::floor(call.self.number() * scale) : std::ceil(call.self.number() * scale)) /
               scale);
}

Value string_filter(const Call& call) {
  return call.self.is_string() ? call.self : Value(to_text(call.self, call.context()));
}

Value escape_filter(const Call& call) { return escape(call.self, call.context()); }

constexpr auto kScalarFilters = std::to_array<NamedBuiltin>({
    {U"tojson", json_filter},
    {U"trim", [](const Call& call) { return as_string_method(U"strip", call); }},
    {U"default", default_filter},
    {U"d", default_filter},
    {U"string", string_filter},
    {U"lower", [](const Call& call) { return as_string_method(U"lower", call); }},
    {U"upper", [](const Call& call) { return as_string_method(U"upper", call); }},
    {U"capitalize", [](const Call& call) { return as_string_method(U"capitalize", call); }},
    {U"title", title_filter},
    {U"replace", replace_filter},
    {U"indent", indent_filter},
    {U"format", format_filter},
    {U"safe", [](const Call& call) { return Value(to_text(call.self, call.context()), Kind::kMarkup); }},
    {U"escape", escape_filter},
    {U"e", escape_filter},
    {U"int", int_filter},
    {U"float", float_filter},
    {U"abs", abs_filter},
    {U"round", round_filter},
});

}  // namespace

Builtin scalar_filter_named(TextView name) { return find_builtin(kScalarFilters, name); }

}  // namespace nybble::jinja
