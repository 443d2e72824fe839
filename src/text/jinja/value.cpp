#include "text/jinja/value.h"

#include <array>
#include <bit>

#include "base/fail.h"

namespace nybble::jinja {
namespace {

constexpr int kMaxValueDepth = 100;

constexpr auto kKindNames = std::to_array<std::string_view>(
    {"an undefined value", "none", "a boolean", "an integer", "a float", "a string", "a string", "a list", "a tuple",
     "a generator", "a dict", "a namespace", "a loop", "a macro", "a function"});

}  // namespace

Value::Value(double value) : kind_(Kind::kFloat), integer_(std::bit_cast<int64_t>(value)) {}

Value::Value(Text text, Kind kind) : kind_(kind), object_(std::make_shared<Text>(std::move(text))) {}

Value::Value(Items items, Kind kind) : kind_(kind) {
  for (const Value& item : items) nest(item);
  object_ = std::make_shared<Items>(std::move(items));
}

Value::Value(Entries entries) : kind_(Kind::kDict) {
  for (const auto& [key, value] : entries) {
    nest(key);
    nest(value);
  }
  object_ = std::make_shared<Entries>(std::move(entries));
}

Value::Value(Macro macro) : kind_(Kind::kMacro), object_(std::make_shared<Macro>(macro)) {}

Value::Value(Builtin function, Value self) : kind_(Kind::kFunction) {
  nest(self);
  object_ = std::make_shared<std::pair<Builtin, Value>>(function, std::move(self));
}

Value Value::none() {
  Value value;
  value.kind_ = Kind::kNone;
  return value;
}

Value Value::undefined(const Value& name) {
  Value value;
  if (name.is_string()) value.object_ = name.object_;
  return value;
}

Value Value::name_space(Entries& fields) {
  Value value;
  value.kind_ = Kind::kNamespace;
  value.object_ = std::shared_ptr<void>(std::shared_ptr<void>(), &fields);
  return value;
}

Value Value::loop(const Value& list, size_t index) {
  Value value = list;
  value.kind_ = Kind::kLoop;
  value.integer_ = static_cast<int64_t>(index);
  return value;
}

void Value::nest(const Value& inner) {
  require(inner.depth_ < kMaxValueDepth, "a value is nested more than {} deep", kMaxValueDepth);
  depth_ = std::max<uint8_t>(depth_, inner.depth_ + 1);
}

template <class T>
T& Value::object(bool is_that_kind, std::string_view wanted) const {
  if (!is_that_kind) fail_kind(wanted);
  return *static_cast<T*>(object_.get());
}

void Value::fail_kind(std::string_view wanted) const {
  constexpr size_t kShown = 80;
  if (!is_defined() && object_) fail("{:?} is undefined", to_utf8(object<Text>(true, {}).substr(0, kShown)));
  fail("expected {}, not {}", wanted, kKindNames.at(static_cast<size_t>(kind_)));
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_string() || is_sequence() || kind_ == Kind::kDict) return length() > 0;
  return is_given();
}

bool Value::is_same_object(const Value& other) const {
  return kind_ == other.kind_ && integer_ == other.integer_ && object_ == other.object_;
}

int64_t Value::integer() const {
  if (!is_integral()) fail_kind("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) fail_kind("a number");
  return kind_ == Kind::kFloat ? std::bit_cast<double>(integer_) : static_cast<double>(integer_);
}

TextView Value::text() const { return object<Text>(is_string(), "a string"); }
const Items& Value::items() const { return object<Items>(has_items(), "a list"); }
const Entries& Value::entries() const { return object<Entries>(kind_ == Kind::kDict, "a dict"); }
Entries& Value::fields() const { return object<Entries>(kind_ == Kind::kNamespace, "a namespace"); }
const Macro& Value::macro() const { return object<Macro>(kind_ == Kind::kMacro, "a macro"); }

const std::pair<Builtin, Value>& Value::function() const {
  return object<std::pair<Builtin, Value>>(kind_ == Kind::kFunction, "a function");
}

std::pair<const Items*, size_t> Value::loop_position() const {
  return {&object<Items>(kind_ == Kind::kLoop, "a loop"), integer_};
}

size_t Value::length() const {
  if (is_string()) return text().size();
  if (is_sequence()) return items().size();
  if (kind_ == Kind::kDict) return entries().size();
  if (is_defined()) fail_kind("something with a length");
  return 0;
}

}  // namespace nybble::jinja
