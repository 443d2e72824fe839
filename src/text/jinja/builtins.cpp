#include "text/jinja/builtins.h"

#include <ctime>
#include <functional>

#include "base/fail.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

Value range(const Call& call) {
  constexpr size_t kMaxRange = 100'000;  // As in Jinja's sandbox.
  const auto [first, second, third] = call.bind(U"start", U"stop", U"step");
  const int64_t stop = (second.is_defined() ? second : first).integer();
  const int64_t step = third.integer_or(1);
  require(step != 0, "a range's step is zero");
  Items items;
  for (int64_t at = second.is_defined() ? first.integer() : 0; step > 0 ? at < stop : at > stop;) {
    require(items.size() < kMaxRange, "a range has more than {} items", kMaxRange);
    call.context().push(items, Value(at));
    if (__builtin_add_overflow(at, step, &at)) break;
  }
  return Value(std::move(items));
}

/// The arguments of Python's dict().
Entries entries_of(const Call& call) {
  Entries entries;
  if (!call.positional.empty()) {
    require(call.positional.size() == 1, "too many arguments");
    const Value& source = call.positional.front();
    for (const Value& pair : (source.kind() == Kind::kDict ? pairs_of : iterate)(source, call.context())) {
      if (pair.items().size() != 2) pair.fail_kind("a key and a value");
      set_entry(entries, pair.items()[0], pair.items()[1], call.context());
    }
  }
  for (const auto& [key, value] : call.keywords) set_entry(entries, key, value, call.context());
  return entries;
}

Value raise_exception(const Call& call) {
  constexpr size_t kShown = 500;
  Text message = to_text(call.only_argument(), call.context()).substr(0, kShown);
  std::ranges::replace_if(message, std::not_fn(is_printable), U' ');
  fail("{}", to_utf8(message));
}

Value strftime_now(const Call& call) {
  // The space tells an empty result from a failure.
  const std::string pattern = " " + to_utf8(call.only_argument().text());
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 1024> buffer{};
  call.context().scan(pattern.size() + buffer.size());
  const size_t size = std::strftime(buffer.data(), buffer.size(), pattern.c_str(), &local);
  require(size > 0, "strftime_now gives more than {} bytes", buffer.size());
  return Value(from_utf8(std::string_view(buffer.data(), size).substr(1)));
}

constexpr auto kGlobals = std::to_array<NamedBuiltin>({
    {U"range", range},
    {U"dict", [](const Call& call) { return Value(entries_of(call)); }},
    {U"namespace", [](const Call& call) { return call.context().new_namespace(entries_of(call)); }},
    {U"raise_exception", raise_exception},
    {U"strftime_now", strftime_now},
});

Value dict_get(const Call& call) {
  const auto [key, fallback] = call.bind(U"key", U"default");
  if (const Value* found = find_entry(call.self.entries(), key, call.context())) return *found;
  return call.positional.size() > 1 ? fallback : Value::none();
}

Value dict_values(const Call& call) {
  Items values;
  for (const auto& entry : call.self.entries()) call.context().push(values, entry.second);
  return Value(std::move(values));
}

// Transformers' sandbox forbids the methods that change a list or a dict.
constexpr auto kDictMethods = std::to_array<NamedBuiltin>({
    {U"get", dict_get},
    {U"items", [](const Call& call) { return Value(pairs_of(call.self, call.context())); }},
    {U"keys", [](const Call& call) { return Value(iterate(call.self, call.context())); }},
    {U"values", dict_values},
    {U"copy", [](const Call& call) { return call.self; }},
});

Value list_index(const Call& call) {
  const Items& items = call.self.items();
  const auto found =
      std::ranges::find_if(items, [&](const Value& item) { return equal(item, call.only_argument(), call.context()); });
  require(found != items.end(), "index() does not find the item");
  return Value::count(found - items.begin());
}

Value list_count(const Call& call) {
  return Value::count(std::ranges::count_if(
      call.self.items(), [&](const Value& item) { return equal(item, call.only_argument(), call.context()); }));
}

constexpr auto kListMethods = std::to_array<NamedBuiltin>({{U"index", list_index}, {U"count", list_count}});

Value loop_cycle(const Call& call) {
  require(!call.positional.empty(), "cycle() has nothing to cycle through");
  return call.positional[call.self.loop_position().second % call.positional.size()];
}

}  // namespace

std::vector<bool> Call::bind_to(std::span<const TextView> names, std::span<Value> values) const {
  require(positional.size() <= names.size(), "too many arguments");
  std::vector<bool> given(names.size());
  std::ranges::copy(positional, values.begin());
  std::fill_n(given.begin(), positional.size(), true);
  for (const auto& [key, value] : keywords) {
    context().step(names.size());
    const size_t index = std::ranges::find(names, key.text()) - names.begin();
    if (index == names.size() || given[index]) fail("unexpected argument {:?}", to_utf8(key.text()));
    values[index] = value;
    given[index] = true;
  }
  return given;
}

const Value& Call::only_argument() const {
  require(positional.size() + keywords.size() == 1, "expected one argument, not {}",
          positional.size() + keywords.size());
  return positional.empty() ? keywords.front().second : positional.front();
}

Builtin find_builtin(std::span<const NamedBuiltin> table, TextView name) {
  const auto found = std::ranges::find(table, name, &NamedBuiltin::name);
  return found == table.end() ? nullptr : found->function;
}

Builtin global_named(TextView name) { return find_builtin(kGlobals, name); }

Builtin method_named(const Value& self, TextView name) {
  if (self.kind() == Kind::kDict) return find_builtin(kDictMethods, name);
  if (self.is_string()) return string_method_named(name);
  if (self.is_sequence()) return find_builtin(kListMethods, name);
  return self.kind() == Kind::kLoop && name == U"cycle" ? loop_cycle : nullptr;
}

Value run_filter(TextView name, const Call& call) {
  Builtin filter = scalar_filter_named(name);
  if (filter == nullptr) filter = list_filter_named(name);
  if (filter == nullptr) fail("the filter {:?} is not supported", to_utf8(name));
  Value result = filter(call);
  return result.is_same_object(call.self) ? result : call.context().made(std::move(result));
}

bool run_test(TextView name, const Call& call) {
  const Builtin test = test_named(name);
  if (test == nullptr) fail("the test {:?} is not supported", to_utf8(name));
  return test(call).is_true();
}

Items pairs_of(const Value& dict, Context& context) {
  Items pairs;
  for (const auto& [key, value] : dict.entries())
    context.push(pairs, context.made(Value(Items{key, value}, Kind::kTuple)));
  return pairs;
}

Text join(const Items& items, TextView separator, Context& context) {
  Text joined;
  for (const Value& item : items) {
    context.append(joined, &item == items.data() ? TextView() : separator);
    print(joined, item, context);
  }
  return joined;
}

}  // namespace nybble::jinja
