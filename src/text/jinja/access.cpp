#include <optional>

#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

std::optional<Value> loop_attribute(const Value& loop, TextView name) {
  const auto [items, index] = loop.loop_position();
  const size_t after = items->size() - 1 - index;
  if (name == U"index0") return Value::count(index);
  if (name == U"index") return Value::count(index + 1);
  if (name == U"first") return Value(index == 0);
  if (name == U"last") return Value(after == 0);
  if (name == U"length") return Value::count(items->size());
  if (name == U"revindex0") return Value::count(after);
  if (name == U"revindex") return Value::count(after + 1);
  if (name == U"depth0") return Value::count(0);
  if (name == U"depth") return Value::count(1);
  if (name == U"previtem" && index > 0) return (*items)[index - 1];
  if (name == U"nextitem" && after > 0) return (*items)[index + 1];
  return std::nullopt;
}

std::optional<Value> find_method(const Value& value, const Value& name) {
  const Builtin method = name.is_string() ? method_named(value, name.text()) : nullptr;
  return method == nullptr ? std::nullopt : std::optional(Value(method, value));
}

std::optional<Value> find_item(const Value& value, const Value& key, Context& context) {
  if (!value.is_defined()) value.fail_kind("something to look inside");
  if (value.kind() == Kind::kDict || value.kind() == Kind::kNamespace) {
    const Value* found = find_entry(value.kind() == Kind::kDict ? value.entries() : value.fields(), key, context);
    return found == nullptr ? std::nullopt : std::optional(*found);
  }
  if (value.kind() == Kind::kLoop && key.is_string()) return loop_attribute(value, key.text());
  if (!key.is_integral() || !(value.is_string() || value.is_sequence())) return std::nullopt;
  const size_t index = key.integer() + (key.integer() < 0 ? value.length() : 0);
  if (index >= value.length()) return std::nullopt;
  return value.is_string() ? Value(value.text().substr(index, 1)) : value.items()[index];
}

/// One end of a slice, clamped as Python does it.
int64_t slice_end(const Value& given, int64_t length, bool backwards, bool at_front) {
  const int64_t first = backwards ? -1 : 0;
  const int64_t last = first + length;
  if (!given.is_given()) return at_front ? first : last;
  return std::clamp(given.integer() + (given.integer() < 0 ? length : 0), first, last);
}

}  // namespace

const Value* find_entry(const Entries& entries, const Value& key, Context& context) {
  const auto found = std::ranges::find_if(entries, [&](const auto& entry) { return equal(entry.first, key, context); });
  return found == entries.end() ? nullptr : &found->second;
}

void set_entry(Entries& entries, const Value& key, Value value, Context& context) {
  auto found = std::ranges::find_if(entries, [&](const auto& entry) { return equal(entry.first, key, context); });
  if (found == entries.end()) found = entries.emplace(found, key, Value());
  found->second = std::move(value);
}

void sort_entries(Entries& entries, bool reverse, Context& context) {
  std::ranges::stable_sort(entries, [&](const auto& left, const auto& right) {
    return less((reverse ? right : left).first, (reverse ? left : right).first, context);
  });
}

Items iterate(const Value& value, Context& context) {
  Items items;
  if (value.is_string()) {
    for (const char32_t character : value.text()) context.push(items, Value(Text(1, character)));
  } else if (value.kind() == Kind::kDict) {
    for (const auto& entry : value.entries()) context.push(items, entry.first);
  } else if (value.is_defined()) {
    context.step(value.items().size());
    items = value.items();
  }
  return items;
}

Value attribute(const Value& value, const Value& name, Context& context) {
  if (auto method = find_method(value, name)) return *std::move(method);
  return find_item(value, name, context).value_or(Value::undefined(name));
}

Value subscript(const Value& value, const Value& key, Context& context) {
  if (auto item = find_item(value, key, context)) return *std::move(item);
  return find_method(value, key).value_or(Value::undefined(key));
}

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step, Context& context) {
  if (!value.is_string() && !value.is_sequence()) value.fail_kind("a string or a list");
  const auto length = static_cast<int64_t>(value.length());
  const int64_t stride = std::clamp(step.integer_or(1), -length - 1, length + 1);
  require(stride != 0, "a slice's step is zero");
  const bool backwards = stride < 0;
  const int64_t end = slice_end(stop, length, backwards, backwards);
  Text text;
  Items items;
  for (int64_t at = slice_end(start, length, backwards, !backwards); backwards ? at > end : at < end; at += stride) {
    if (value.is_string()) {
      text += value.text()[at];
    } else {
      context.push(items, value.items()[at]);
    }
  }
  context.scan(text.size());
  return context.made(value.is_string() ? Value(std::move(text), value.kind()) : Value(std::move(items), value.kind()));
}

}  // namespace nybble::jinja
