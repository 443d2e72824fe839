// Python's operators, and Jinja's rules for looking inside values.
#pragma once

#include <cstdint>

#include "text/jinja/context.h"
#include "text/jinja/value.h"

namespace nybble::jinja {

enum class Operator : uint8_t {
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kFloorDivide,
  kModulo,
  kPower,
  kConcatenate,
  kEqual,
  kNotEqual,
  kLess,
  kLessOrEqual,
  kGreater,
  kGreaterOrEqual,
  kIn,
  kNotIn,
};

Value apply(Operator operation, const Value& left, const Value& right, Context& context);

bool equal(const Value& left, const Value& right, Context& context);
bool less(const Value& left, const Value& right, Context& context);

/// The first place of `needle` at or after `from`, or npos.
size_t find(TextView text, TextView needle, size_t from, Context& context);

/// Null if the key is missing.
const Value* find_entry(const Entries& entries, const Value& key, Context& context);
void set_entry(Entries& entries, const Value& key, Value value, Context& context);
void sort_entries(Entries& entries, bool reverse, Context& context);

/// What a `for` goes through: a list's items, a dict's keys or a string's characters.
Items iterate(const Value& value, Context& context);

/// `value.name` prefers a method to a dict's entry, and `value[key]` the entry. What is missing is undefined.
Value attribute(const Value& value, const Value& name, Context& context);
Value subscript(const Value& value, const Value& key, Context& context);

Value slice(const Value& value, const Value& start, const Value& stop, const Value& step, Context& context);

}  // namespace nybble::jinja
