#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

/// The string itself, for a method that goes through all of it.
TextView scanned(const Call& call) {
  call.context().scan(call.self.length());
  return call.self.text();
}

Text reversed(TextView text) { return {text.rbegin(), text.rend()}; }

Value strip(const Call& call, bool left, bool right) {
  const Value characters = call.bind(U"chars")[0];
  const auto is_stripped = [&](char32_t character) {
    call.context().scan(characters.is_given() ? characters.length() : 0);
    return characters.is_given() ? characters.text().find(character) != kNowhere : is_space(character);
  };
  TextView text = scanned(call);
  while (left && !text.empty() && is_stripped(text.front())) text.remove_prefix(1);
  while (right && !text.empty() && is_stripped(text.back())) text.remove_suffix(1);
  return Value(Text(text), call.self.kind());
}

Items split_at_spaces(TextView text, int64_t splits, Context& context) {
  Items parts;
  while (true) {
    text.remove_prefix(std::ranges::find_if_not(text, is_space) - text.begin());
    if (text.empty()) return parts;
    const bool is_last = std::ssize(parts) == splits;
    const size_t size = is_last ? text.size() : std::ranges::find_if(text, is_space) - text.begin();
    context.push(parts, Value(text.substr(0, size)));
    text.remove_prefix(size);
  }
}

Items split_at(TextView text, TextView separator, int64_t splits, Context& context) {
  require(!separator.empty(), "a separator is empty");
  Items parts;
  while (std::ssize(parts) != splits) {
    const size_t at = find(text, separator, 0, context);
    if (at == kNowhere) break;
    context.push(parts, Value(text.substr(0, at)));
    text.remove_prefix(at + separator.size());
  }
  context.push(parts, Value(text));
  return parts;
}

Value split(const Call& call) {
  const auto [separator, splits] = call.bind(U"sep", U"maxsplit");
  if (!separator.is_given()) return Value(split_at_spaces(scanned(call), splits.integer_or(-1), call.context()));
  return Value(split_at(scanned(call), separator.text(), splits.integer_or(-1), call.context()));
}

Value split_from_right(const Call& call) {
  auto [separator, splits] = call.bind(U"sep", U"maxsplit");
  if (separator.is_given()) {
    call.context().scan(separator.length());
    separator = Value(reversed(separator.text()));
  }
  Items parts =
      split({.in = call.in, .self = Value(reversed(scanned(call))), .positional = {separator, splits}}).items();
  for (Value& part : parts) part = Value(reversed(part.text()));
  return Value(Items(parts.rbegin(), parts.rend()));
}

Value split_lines(const Call& call) {
  const bool keep_ends = call.bind(U"keepends")[0].is_true();
  Items lines;
  for (TextView text = scanned(call); !text.empty();) {
    const size_t end = std::min(text.find_first_of(U"\n\r\v\f\x1C\x1D\x1E\x85\u2028\u2029"), text.size());
    const size_t next = std::min(end + (text.substr(end).starts_with(U"\r\n") ? 2 : 1), text.size());
    call.context().push(lines, Value(text.substr(0, keep_ends ? next : end)));
    text.remove_prefix(next);
  }
  return Value(std::move(lines));
}

Value partition(const Call& call) {
  const Value& separator = call.only_argument();
  const Items parts = split_at(scanned(call), separator.text(), 1, call.context());
  const bool found = parts.size() == 2;
  return Value(Items{parts[0], found ? separator : Value(U""), found ? parts[1] : Value(U"")}, Value::Kind::kTuple);
}

Value replace(const Call& call) {
  const auto [old_text, new_text, count] = call.bind(U"old", U"new", U"count");
  const TextView text = scanned(call);
  const TextView old = old_text.text();
  Text out;
  size_t done = 0;
  for (int64_t replaced = 0; replaced != count.integer_or(-1); ++replaced) {
    const size_t at = find(text, old, done + (old.empty() && replaced > 0 ? 1 : 0), call.context());
    if (at == kNowhere) break;
    call.context().append(out, text.substr(done, at - done));
    call.context().append(out, new_text.text());
    done = at + old.size();
  }
  call.context().append(out, text.substr(done));
  return Value(std::move(out));
}

Value has_affix(const Call& call, bool at_start) {
  const Value& given = call.only_argument();
  const Items affixes = given.kind() == Value::Kind::kTuple ? iterate(given, call.context()) : Items{given};
  return Value(std::ranges::any_of(affixes, [&](const Value& affix) {
    call.context().scan(affix.text().size());
    return at_start ? call.self.text().starts_with(affix.text()) : call.self.text().ends_with(affix.text());
  }));
}

Value remove_affix(const Call& call, bool at_start) {
  const size_t size = call.only_argument().text().size();
  if (!has_affix(call, at_start).is_true()) return call.self;
  return Value(scanned(call).substr(at_start ? size : 0, call.self.length() - size));
}

Value find_first(const Call& call) {
  const auto [needle, start] = call.bind(U"sub", U"start");
  int64_t from = start.integer_or(0);
  if (from < 0) from = std::max<int64_t>(0, from + std::ssize(call.self.text()));
  return Value::count(find(call.self.text(), needle.text(), from, call.context()));  // Nowhere becomes -1.
}

Value find_last(const Call& call) {
  const TextView needle = call.only_argument().text();
  call.context().scan(needle.size());
  const size_t from_end = find(reversed(scanned(call)), reversed(needle), 0, call.context());
  return Value::count(from_end == kNowhere ? kNowhere : call.self.length() - from_end - needle.size());
}

Value find_or_fail(const Call& call) {
  Value found = find_first(call);
  require(found.integer() >= 0, "index() does not find the text");
  return found;
}

Value count(const Call& call) {
  const TextView needle = call.only_argument().text();
  if (needle.empty()) return Value::count(call.self.length() + 1);
  return Value::count(split_at(scanned(call), needle, -1, call.context()).size() - 1);
}

Value join_strings(const Call& call) {
  const Items items = iterate(call.only_argument(), call.context());
  for (const Value& item : items)
    if (!item.is_string()) item.fail_kind("a string");
  return Value(join(items, call.self.text(), call.context()));
}

Value consists_of(const Call& call, bool (*accepts)(char32_t)) {
  return Value(call.self.is_true() && std::ranges::all_of(scanned(call), accepts));
}

Value has_case(const Call& call, bool (*wanted)(char32_t), bool (*other)(char32_t)) {
  return Value(std::ranges::any_of(scanned(call), wanted) && std::ranges::none_of(scanned(call), other));
}

bool is_letter_or_digit(char32_t character) { return is_letter(character) || is_digit(character); }
bool is_caseless(char32_t character) { return !is_upper(character) && !is_lower(character); }
bool is_nothing(char32_t /*character*/) { return false; }

constexpr auto kStringMethods = std::to_array<NamedBuiltin>({
    {U"split", split},
    {U"rsplit", split_from_right},
    {U"splitlines", split_lines},
    {U"partition", partition},
    {U"startswith", [](const Call& call) { return has_affix(call, true); }},
    {U"endswith", [](const Call& call) { return has_affix(call, false); }},
    {U"removeprefix", [](const Call& call) { return remove_affix(call, true); }},
    {U"removesuffix", [](const Call& call) { return remove_affix(call, false); }},
    {U"strip", [](const Call& call) { return strip(call, true, true); }},
    {U"lstrip", [](const Call& call) { return strip(call, true, false); }},
    {U"rstrip", [](const Call& call) { return strip(call, false, true); }},
    {U"replace", replace},
    {U"find", find_first},
    {U"rfind", find_last},
    {U"index", find_or_fail},
    {U"count", count},
    {U"join", join_strings},
    {U"format", [](const Call& call) { return Value(format_braces(call)); }},
    {U"upper", [](const Call& call) { return Value(to_upper(scanned(call))); }},
    {U"lower", [](const Call& call) { return Value(to_lower(scanned(call))); }},
    {U"title", [](const Call& call) { return Value(capitalize_words(scanned(call), is_caseless)); }},
    {U"capitalize", [](const Call& call) { return Value(capitalize_words(scanned(call), is_nothing)); }},
    {U"isspace", [](const Call& call) { return consists_of(call, is_space); }},
    {U"isdigit", [](const Call& call) { return consists_of(call, is_digit); }},
    {U"isalpha", [](const Call& call) { return consists_of(call, is_letter); }},
    {U"isalnum", [](const Call& call) { return consists_of(call, is_letter_or_digit); }},
    {U"isupper", [](const Call& call) { return has_case(call, is_upper, is_lower); }},
    {U"islower", [](const Call& call) { return has_case(call, is_lower, is_upper); }},
});

}  // namespace

Builtin string_method_named(TextView name) { return find_builtin(kStringMethods, name); }

Value as_string_method(TextView name, Call call) {
  if (!call.self.is_string()) call.self = Value(to_text(call.self, call.context()));
  return string_method_named(name)(call);
}

}  // namespace nybble::jinja
