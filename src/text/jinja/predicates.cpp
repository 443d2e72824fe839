// Jinja's tests: what follows `is`.
#include "text/jinja/builtins.h"
#include "text/jinja/operators.h"

namespace nybble::jinja {
namespace {

using Kind = Value::Kind;

template <Kind... kKinds>
Value is_of_kind(const Call& call) {
  return Value(((call.self.kind() == kKinds) || ...));
}

template <Operator kComparison>
Value compares(const Call& call) {
  return apply(kComparison, call.self, call.only_argument(), call.context());
}

Value leaves_remainder(const Call& call, const Value& divisor, size_t remainder) {
  return Value(
      equal(apply(Operator::kModulo, call.self, divisor, call.context()), Value::count(remainder), call.context()));
}

// Python's undefined value has a length and can be indexed, iterated and called, if only to raise an error.
Value is_sequence(const Call& call) {
  return is_of_kind<Kind::kUndefined, Kind::kString, Kind::kMarkup, Kind::kList, Kind::kTuple, Kind::kDict>(call);
}

Value is_iterable(const Call& call) {
  return Value(is_sequence(call).is_true() || is_of_kind<Kind::kGenerator, Kind::kLoop>(call).is_true());
}

constexpr auto kTests = std::to_array<NamedBuiltin>({
    {U"defined", [](const Call& call) { return Value(call.self.is_defined()); }},
    {U"undefined", is_of_kind<Kind::kUndefined>},
    {U"none", is_of_kind<Kind::kNone>},
    {U"string", is_of_kind<Kind::kString, Kind::kMarkup>},
    {U"mapping", is_of_kind<Kind::kDict>},
    {U"boolean", is_of_kind<Kind::kBool>},
    {U"integer", is_of_kind<Kind::kInteger>},
    {U"float", is_of_kind<Kind::kFloat>},
    {U"number", is_of_kind<Kind::kBool, Kind::kInteger, Kind::kFloat>},
    {U"callable", is_of_kind<Kind::kUndefined, Kind::kMacro, Kind::kFunction, Kind::kLoop>},
    {U"escaped", is_of_kind<Kind::kMarkup>},
    {U"sequence", is_sequence},
    {U"iterable", is_iterable},
    {U"true", [](const Call& call) { return Value(call.self.is_same_object(Value(true))); }},
    {U"false", [](const Call& call) { return Value(call.self.is_same_object(Value(false))); }},
    {U"sameas", [](const Call& call) { return Value(call.self.is_same_object(call.only_argument())); }},
    {U"even", [](const Call& call) { return leaves_remainder(call, Value::count(2), 0); }},
    {U"odd", [](const Call& call) { return leaves_remainder(call, Value::count(2), 1); }},
    {U"divisibleby", [](const Call& call) { return leaves_remainder(call, call.only_argument(), 0); }},
    {U"lower", [](const Call& call) { return as_string_method(U"islower", call); }},
    {U"upper", [](const Call& call) { return as_string_method(U"isupper", call); }},
    {U"in", compares<Operator::kIn>},
    {U"equalto", compares<Operator::kEqual>},
    {U"eq", compares<Operator::kEqual>},
    {U"==", compares<Operator::kEqual>},
    {U"ne", compares<Operator::kNotEqual>},
    {U"!=", compares<Operator::kNotEqual>},
    {U"lessthan", compares<Operator::kLess>},
    {U"lt", compares<Operator::kLess>},
    {U"<", compares<Operator::kLess>},
    {U"le", compares<Operator::kLessOrEqual>},
    {U"<=", compares<Operator::kLessOrEqual>},
    {U"greaterthan", compares<Operator::kGreater>},
    {U"gt", compares<Operator::kGreater>},
    {U">", compares<Operator::kGreater>},
    {U"ge", compares<Operator::kGreaterOrEqual>},
    {U">=", compares<Operator::kGreaterOrEqual>},
});

}  // namespace

Builtin test_named(TextView name) { return find_builtin(kTests, name); }

}  // namespace nybble::jinja
