// Filters of lists and dicts.
#include "base/fail.h"
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

Items items_of(const Call& call) { return iterate(call.self, call.context()); }

/// The keys in a path such as "function.name" or "1".
Items keys_of(const Value& path, Context& context) {
  if (!path.is_string()) return path.is_given() ? Items{path} : Items();
  Items keys = as_string_method(U"split", {.in = &context, .self = path, .positional = {Value(U".")}}).items();
  for (Value& key : keys)
    if (key.is_true() && std::ranges::all_of(key.text(), is_digit))
      key = run_filter(U"int", {.in = &context, .self = key});
  return keys;
}

/// With no path, this is the item itself.
Value follow(Value item, const Value& path, Context& context, const Value& fallback = {}) {
  for (const Value& key : keys_of(path, context)) {
    item = subscript(item, key, context);
    if (!item.is_defined() && fallback.is_given()) item = fallback;
  }
  return item;
}

Items follow_each(const Call& call, const Value& path) {
  Items items = items_of(call);
  for (Value& item : items) item = follow(item, path, call.context());
  return items;
}

/// Each item after the key that it is compared by.
Entries with_keys(const Items& items, const Value& path, const Value& case_sensitive, Context& context) {
  Entries keyed;
  for (const Value& item : items) {
    Value key = follow(item, path, context);
    if (key.is_string() && !case_sensitive.is_true()) key = run_filter(U"lower", {.in = &context, .self = key});
    keyed.emplace_back(std::move(key), item);
  }
  return keyed;
}

Items without_keys(const Entries& keyed) {
  Items items;
  items.reserve(keyed.size());
  for (const auto& entry : keyed) items.push_back(entry.second);
  return items;
}

Items sorted(Entries keyed, bool reverse, Context& context) {
  sort_entries(keyed, reverse, context);
  return without_keys(keyed);
}

Value sort_filter(const Call& call) {
  const auto [reverse, case_sensitive, path] = call.bind(U"reverse", U"case_sensitive", U"attribute");
  return Value(
      sorted(with_keys(items_of(call), path, case_sensitive, call.context()), reverse.is_true(), call.context()));
}

Value dictsort_filter(const Call& call) {
  Context& context = call.context();
  const auto [case_sensitive, by, reverse] = call.bind(U"case_sensitive", U"by", U"reverse");
  const Value position = Value::count(by.is_defined() && by.text() == U"value" ? 1 : 0);
  return Value(
      sorted(with_keys(pairs_of(call.self, context), position, case_sensitive, context), reverse.is_true(), context));
}

Entries keyed_items(const Call& call) {
  const auto [case_sensitive, path] = call.bind(U"case_sensitive", U"attribute");
  return with_keys(items_of(call), path, case_sensitive, call.context());
}

Value extreme(const Call& call, bool largest) {
  const Items items = sorted(keyed_items(call), largest, call.context());
  return items.empty() ? Value() : items.front();
}

Value unique_filter(const Call& call) {
  Entries seen;
  for (auto& entry : keyed_items(call))
    if (find_entry(seen, entry.first, call.context()) == nullptr) seen.push_back(std::move(entry));
  return Value(without_keys(seen), Kind::kGenerator);
}

/// The filter or test that `map` or `select` names at `position`, with the arguments that follow it.
Call inner_call(const Call& call, size_t position, Value item) {
  call.context().step(call.positional.size() + call.keywords.size());
  const auto rest = std::span(call.positional).subspan(position + 1);
  return {.in = call.in, .self = std::move(item), .positional = {rest.begin(), rest.end()}, .keywords = call.keywords};
}

Value keep_where(const Call& call, bool by_attribute, bool wanted) {
  require(!by_attribute || !call.positional.empty(), "the attribute to select by is missing");
  const size_t position = by_attribute ? 1 : 0;
  Items kept;
  for (const Value& item : call.self.is_true() ? items_of(call) : Items()) {
    const Value tested = by_attribute ? follow(item, call.positional.front(), call.context()) : item;
    const bool passes = position < call.positional.size()
                            ? run_test(call.positional[position].text(), inner_call(call, position, tested))
                            : tested.is_true();
    if (passes == wanted) kept.push_back(item);
  }
  return Value(std::move(kept), Kind::kGenerator);
}

Value map_filter(const Call& call) {
  Items items = call.self.is_true() ? items_of(call) : Items();
  if (call.positional.empty()) {
    const auto [path, fallback] = call.bind(U"attribute", U"default");
    for (Value& item : items) item = follow(item, path, call.context(), fallback);
  } else {
    const Context::Nesting nesting(call.context());
    for (Value& item : items) item = run_filter(call.positional.front().text(), inner_call(call, 0, item));
  }
  return Value(std::move(items), Kind::kGenerator);
}

Value join_filter(const Call& call) {
  const auto [separator, path] = call.bind(U"d", U"attribute");
  return Value(join(follow_each(call, path), to_text(separator, call.context()), call.context()));
}

Value sum_filter(const Call& call) {
  const auto [path, start] = call.bind(U"attribute", U"start");
  Value sum = start.is_defined() ? start : Value::count(0);
  for (const Value& item : follow_each(call, path)) sum = apply(Operator::kAdd, sum, item, call.context());
  return sum;
}

Value end_item(const Call& call, int64_t index) {
  const bool indexable = call.self.is_sequence() || call.self.is_string();
  return subscript(indexable ? call.self : Value(items_of(call)), Value(index), call.context());
}

Value reverse_filter(const Call& call) {
  if (call.self.is_string()) return slice(call.self, {}, {}, Value(int64_t{-1}), call.context());
  const Items items = items_of(call);
  return Value(Items(items.rbegin(), items.rend()),
               call.self.kind() == Kind::kGenerator ? Kind::kList : Kind::kGenerator);
}

Value items_filter(const Call& call) {
  return Value(call.self.is_defined() ? pairs_of(call.self, call.context()) : Items(), Kind::kGenerator);
}

Value length_filter(const Call& call) { return Value::count(call.self.length()); }

constexpr auto kListFilters = std::to_array<NamedBuiltin>({
    {U"length", length_filter},
    {U"count", length_filter},
    {U"list", [](const Call& call) { return Value(items_of(call)); }},
    {U"items", items_filter},
    {U"join", join_filter},
    {U"first", [](const Call& call) { return end_item(call, 0); }},
    {U"last", [](const Call& call) { return end_item(call, -1); }},
    {U"reverse", reverse_filter},
    {U"map", map_filter},
    {U"select", [](const Call& call) { return keep_where(call, false, true); }},
    {U"reject", [](const Call& call) { return keep_where(call, false, false); }},
    {U"selectattr", [](const Call& call) { return keep_where(call, true, true); }},
    {U"rejectattr", [](const Call& call) { return keep_where(call, true, false); }},
    {U"sort", sort_filter},
    {U"dictsort", dictsort_filter},
    {U"unique", unique_filter},
    {U"min", [](const Call& call) { return extreme(call, false); }},
    {U"max", [](const Call& call) { return extreme(call, true); }},
    {U"sum", sum_filter},
});

}  // namespace

Builtin list_filter_named(TextView name) { return find_builtin(kListFilters, name); }

}  // namespace nybble::jinja
