#include "text/jinja/operators.h"

#include <cmath>
#include <limits>

#include "base/fail.h"
#include "text/jinja/printing.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

Value float_arithmetic(Operator operation, double left, double right) {
  switch (operation) {
    case Operator::kAdd: return Value(left + right);
    case Operator::kSubtract: return Value(left - right);
    case Operator::kMultiply: return Value(left * right);
    case Operator::kPower: return Value(std::pow(left, right));
    default: break;
  }
  require(right != 0, "division by zero");
  if (operation == Operator::kDivide) return Value(left / right);
  double rest = std::fmod(left, right);
  if (rest != 0 && (rest < 0) != (right < 0)) rest += right;
  return Value(operation == Operator::kModulo ? rest : std::round((left - rest) / right));
}

/// Returns whether the result overflows, as the compiler's own functions do.
bool power_overflows(int64_t base, int64_t exponent, int64_t& result) {
  result = 1;
  for (; exponent > 0; exponent /= 2) {
    if (exponent % 2 == 1 && __builtin_mul_overflow(result, base, &result)) return true;
    if (exponent > 1 && __builtin_mul_overflow(base, base, &base)) return true;
  }
  return false;
}

bool division_overflows(Operator operation, int64_t left, int64_t right, int64_t& result) {
  require(right != 0, "division by zero");
  if (right == -1 && left == std::numeric_limits<int64_t>::min()) return true;
  const int64_t rest = left % right;
  const int64_t borrow = rest != 0 && (rest < 0) != (right < 0) ? 1 : 0;
  result = operation == Operator::kModulo ? rest + (borrow * right) : (left / right) - borrow;
  return false;
}

Value integer_arithmetic(Operator operation, int64_t left, int64_t right) {
  int64_t result = 0;
  bool overflows = false;
  switch (operation) {
    case Operator::kAdd: overflows = __builtin_add_overflow(left, right, &result); break;
    case Operator::kSubtract: overflows = __builtin_sub_overflow(left, right, &result); break;
    case Operator::kMultiply: overflows = __builtin_mul_overflow(left, right, &result); break;
    case Operator::kPower: overflows = power_overflows(left, right, result); break;
    default: overflows = division_overflows(operation, left, right, result);
  }
  require(!overflows, "an integer needs more than 64 bits");
  return Value(result);
}

Value arithmetic(Operator operation, const Value& left, const Value& right) {
  const double first = left.number();
  const double second = right.number();
  const bool gives_float = operation == Operator::kDivide || (operation == Operator::kPower && second < 0);
  if (gives_float || !left.is_integral() || !right.is_integral()) return float_arithmetic(operation, first, second);
  return integer_arithmetic(operation, left.integer(), right.integer());
}

Value join_texts(TextView left, TextView right, Kind kind, Context& context) {
  Text joined;
  joined.reserve(left.size() + right.size());
  context.append(joined, left);
  context.append(joined, right);
  return Value(std::move(joined), kind);
}

Value add(const Value& left, const Value& right, Context& context) {
  if (left.is_string()) {
    if (left.kind() == right.kind() || !right.is_string())
      return join_texts(left.text(), right.text(), left.kind(), context);
    return join_texts(escape(left, context).text(), escape(right, context).text(), Kind::kMarkup, context);
  }
  if (!left.is_sequence()) return arithmetic(Operator::kAdd, left, right);
  if (right.kind() != left.kind()) right.fail_kind("a sequence of the same kind");
  Items items = iterate(left, context);
  for (const Value& item : right.items()) context.push(items, item);
  return Value(std::move(items), left.kind());
}

Value repeat(const Value& value, int64_t times, Context& context) {
  if (value.length() == 0) return value;
  Text text;
  Items items;
  for (; times > 0; --times) {
    if (value.is_string()) {
      context.append(text, value.text());
    } else {
      for (const Value& item : value.items()) context.push(items, item);
    }
  }
  return value.is_string() ? Value(std::move(text), value.kind()) : Value(std::move(items), value.kind());
}

Value multiply(const Value& left, const Value& right, Context& context) {
  if (left.is_string() || left.is_sequence()) return repeat(left, right.integer(), context);
  if (right.is_string() || right.is_sequence()) return repeat(right, left.integer(), context);
  return arithmetic(Operator::kMultiply, left, right);
}

bool contains(const Value& container, const Value& wanted, Context& context) {
  if (container.is_string()) return find(container.text(), wanted.text(), 0, context) != TextView::npos;
  if (container.kind() == Kind::kDict) return find_entry(container.entries(), wanted, context) != nullptr;
  return container.is_defined() &&
         std::ranges::any_of(container.items(), [&](const Value& item) { return equal(item, wanted, context); });
}

bool equal_dicts(const Entries& left, const Entries& right, Context& context) {
  return left.size() == right.size() && std::ranges::all_of(left, [&](const auto& entry) {
           const Value* other = find_entry(right, entry.first, context);
           return other != nullptr && equal(entry.second, *other, context);
         });
}

}  // namespace

bool equal(const Value& left, const Value& right, Context& context) {
  context.step();
  if (left.is_integral() && right.is_integral()) return left.integer() == right.integer();
  if (left.is_number() && right.is_number()) return left.number() == right.number();
  if (left.is_string() && right.is_string()) {
    if (left.length() != right.length()) return false;
    context.scan(left.length());
    return left.text() == right.text();
  }
  if (left.kind() != right.kind()) return false;
  if (left.kind() == Kind::kDict) return equal_dicts(left.entries(), right.entries(), context);
  if (!left.is_sequence()) return !left.is_defined() || left.is_same_object(right);
  return std::ranges::equal(left.items(), right.items(),
                            [&](const Value& first, const Value& second) { return equal(first, second, context); });
}

bool less(const Value& left, const Value& right, Context& context) {
  context.step();
  if (left.is_integral() && right.is_integral()) return left.integer() < right.integer();
  if (left.is_string()) {
    context.scan(left.length());
    return left.text() < right.text();
  }
  if (!left.is_sequence()) return left.number() < right.number();
  const auto [in_left, in_right] =
      std::ranges::mismatch(left.items(), right.items(),
                            [&](const Value& first, const Value& second) { return equal(first, second, context); });
  return in_right != right.items().end() && (in_left == left.items().end() || less(*in_left, *in_right, context));
}

size_t find(TextView text, TextView needle, size_t from, Context& context) {
  if (needle.empty()) return from <= text.size() ? from : TextView::npos;
  while (from < text.size()) {
    const size_t at = std::min(text.find(needle.front(), from), text.size());
    context.scan(at - from + needle.size());
    if (text.substr(at).starts_with(needle)) return at;
    from = at + 1;
  }
  return TextView::npos;
}

Value apply(Operator operation, const Value& left, const Value& right, Context& context) {
  switch (operation) {
    case Operator::kAdd: return context.made(add(left, right, context));
    case Operator::kMultiply: return context.made(multiply(left, right, context));
    case Operator::kConcatenate:
      return context.made(join_texts(to_text(left, context), to_text(right, context), Kind::kString, context));
    case Operator::kEqual: return Value(equal(left, right, context));
    case Operator::kNotEqual: return Value(!equal(left, right, context));
    case Operator::kLess: return Value(less(left, right, context));
    case Operator::kLessOrEqual: return Value(less(left, right, context) || equal(left, right, context));
    case Operator::kGreater: return apply(Operator::kLess, right, left, context);
    case Operator::kGreaterOrEqual: return apply(Operator::kLessOrEqual, right, left, context);
    case Operator::kIn: return Value(contains(right, left, context));
    case Operator::kNotIn: return Value(!contains(right, left, context));
    case Operator::kModulo:
      if (left.is_string()) return context.made(Value(format_percents(left.text(), right, context)));
      [[fallthrough]];
    default: return arithmetic(operation, left, right);
  }
}

}  // namespace nybble::jinja
