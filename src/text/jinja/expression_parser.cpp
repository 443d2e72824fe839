#include "text/jinja/expression_parser.h"

#include <array>

#include "base/fail.h"

namespace nybble::jinja {
namespace {

// Chains such as a.b.c grow the tree with no recursion in the parser, but freeing the tree recurses.
constexpr int kMaxHeight = 200;

struct Spelling {
  int level;  // Higher binds tighter.
  TextView text;
  Operator operation;
};

constexpr int kComparisonLevel = 0;
constexpr int kUnaryLevel = 5;
constexpr auto kOperators = std::to_array<Spelling>({
    {0, U"==", Operator::kEqual},
    {0, U"!=", Operator::kNotEqual},
    {0, U"<", Operator::kLess},
    {0, U"<=", Operator::kLessOrEqual},
    {0, U">", Operator::kGreater},
    {0, U">=", Operator::kGreaterOrEqual},
    {0, U"in", Operator::kIn},
    {1, U"+", Operator::kAdd},
    {1, U"-", Operator::kSubtract},
    {2, U"~", Operator::kConcatenate},
    {3, U"*", Operator::kMultiply},
    {3, U"/", Operator::kDivide},
    {3, U"//", Operator::kFloorDivide},
    {3, U"%", Operator::kModulo},
    {4, U"**", Operator::kPower},
});

Expression named(const Value& name) {
  const TextView text = name.text();
  if (text == U"true" || text == U"True") return {.value = Value(true)};
  if (text == U"false" || text == U"False") return {.value = Value(false)};
  if (text == U"none" || text == U"None") return {.value = Value::none()};
  return {.kind = Expression::Kind::kName, .value = name};
}

}  // namespace

const Lexeme& ExpressionParser::peek(size_t offset) const {
  return lexemes_[std::min(at_ + offset, lexemes_.size() - 1)];
}

const Lexeme& ExpressionParser::next() {
  const Lexeme& lexeme = peek();
  ++at_;
  return lexeme;
}

bool ExpressionParser::at(TextView spelling, size_t offset) const {
  const Lexeme& lexeme = peek(offset);
  return (lexeme.kind == Lexeme::Kind::kName || lexeme.kind == Lexeme::Kind::kSymbol) &&
         lexeme.value.text() == spelling;
}

bool ExpressionParser::take(TextView spelling) {
  const bool found = at(spelling);
  if (found) ++at_;
  return found;
}

void ExpressionParser::expect(TextView spelling) {
  if (!take(spelling)) fail_expected('"' + to_utf8(spelling) + '"');
}

Value ExpressionParser::name() {
  if (peek().kind != Lexeme::Kind::kName) fail_expected("a name");
  return next().value;
}

void ExpressionParser::fail_here(std::string_view problem) const { fail("line {}: {}", peek().line, problem); }

void ExpressionParser::fail_expected(std::string_view wanted) const {
  constexpr size_t kShown = 40;
  if (peek().kind == Lexeme::Kind::kEnd) fail_here(fmt::format("expected {} before the end", wanted));
  if (!peek().value.is_string()) fail_here(fmt::format("expected {}, not a number", wanted));
  fail_here(fmt::format("expected {}, not {:?}", wanted, to_utf8(peek().value.text().substr(0, kShown))));
}

void ExpressionParser::add_operand(Expression& parent, Expression operand) const {
  if (operand.height >= kMaxHeight) fail_here("an expression nests too deeply");
  parent.height = std::max(parent.height, operand.height + 1);
  parent.operands.push_back(std::move(operand));
}

Expression ExpressionParser::wrap(Expression::Kind kind, Expression first, Value value) const {
  Expression parent{.kind = kind, .value = std::move(value)};
  add_operand(parent, std::move(first));
  return parent;
}

Expression ExpressionParser::tuple(Expression (ExpressionParser::*item)()) {
  Expression first = (this->*item)();
  if (!at(U",")) return first;
  Expression items = wrap(Expression::Kind::kTuple, std::move(first));
  while (take(U",") && !at(U")") && !at(U"}}") && !at(U"%}")) add_operand(items, (this->*item)());
  return items;
}

Expression ExpressionParser::expression() {
  Expression result = disjunction();
  while (take(U"if")) {
    result = wrap(Expression::Kind::kConditional, std::move(result));
    add_operand(result, disjunction());
    add_operand(result, take(U"else") ? nested([&] { return expression(); }) : Expression());
  }
  return result;
}

Expression ExpressionParser::disjunction() {
  Expression result = conjunction();
  if (at(U"or")) result = wrap(Expression::Kind::kOr, std::move(result));
  while (take(U"or")) add_operand(result, conjunction());
  return result;
}

Expression ExpressionParser::conjunction() {
  Expression result = negation();
  if (at(U"and")) result = wrap(Expression::Kind::kAnd, std::move(result));
  while (take(U"and")) add_operand(result, negation());
  return result;
}

Expression ExpressionParser::negation() {
  return nested([&] { return take(U"not") ? wrap(Expression::Kind::kNot, negation()) : operators(kComparisonLevel); });
}

std::optional<Operator> ExpressionParser::take_operator(int level) {
  if (level == kComparisonLevel && at(U"not") && at(U"in", 1)) {
    at_ += 2;
    return Operator::kNotIn;
  }
  for (const Spelling& spelling : kOperators)
    if (spelling.level == level && take(spelling.text)) return spelling.operation;
  return std::nullopt;
}

Expression ExpressionParser::operators(int level) {
  if (level == kUnaryLevel) {
    Expression result = unary();
    while (at(U"|") || at(U"is")) result = take(U"|") ? filter(std::move(result)) : test(std::move(result));
    return result;
  }
  Expression result = operators(level + 1);
  for (bool first = true; const auto operation = take_operator(level); first = false) {
    if (first)
      result = wrap(level == kComparisonLevel ? Expression::Kind::kComparisons : Expression::Kind::kOperators,
                    std::move(result));
    result.operators.push_back(*operation);
    add_operand(result, operators(level + 1));
  }
  return result;
}

Expression ExpressionParser::unary() {
  if (!at(U"-") && !at(U"+")) return postfix(primary());
  // Multiplying by the sign gives zero a sign too, and subtracting zero then refuses strings and lists.
  Expression product =
      wrap(Expression::Kind::kOperators, {.value = Value(int64_t{next().value.text() == U"-" ? -1 : 1})});
  add_operand(product, nested([&] { return unary(); }));
  add_operand(product, {.value = Value::count(0)});
  product.operators = {Operator::kMultiply, Operator::kSubtract};
  return product;
}

Expression ExpressionParser::postfix(Expression object) {
  while (true) {
    if (take(U".")) {
      object =
          wrap(Expression::Kind::kAttribute, std::move(object), peek().value.is_integral() ? next().value : name());
    } else if (take(U"[")) {
      object = subscript(std::move(object));
      expect(U"]");
    } else if (at(U"(")) {
      object = with_arguments(wrap(Expression::Kind::kCall, std::move(object)));
    } else {
      return object;
    }
  }
}

Expression ExpressionParser::subscript(Expression object) {
  const auto bound = [&] { return at(U":") || at(U"]") ? Expression() : expression(); };
  Expression result = wrap(Expression::Kind::kSubscript, std::move(object));
  add_operand(result, at(U":") ? Expression() : expression());
  if (!take(U":")) return result;
  result.kind = Expression::Kind::kSlice;
  add_operand(result, bound());
  add_operand(result, take(U":") ? bound() : Expression());
  return result;
}

Expression ExpressionParser::with_arguments(Expression call) {
  if (!take(U"(")) return call;
  comma_list(U")", [&] {
    if (!at(U"=", 1)) {
      add_operand(call, expression());
      return;
    }
    Value keyword = name();
    expect(U"=");
    add_operand(call, wrap(Expression::Kind::kKeyword, expression(), std::move(keyword)));
  });
  return call;
}

Expression ExpressionParser::filter(Expression input) {
  return with_arguments(wrap(Expression::Kind::kFilter, std::move(input), name()));
}

Expression ExpressionParser::test(Expression input) {
  expect(U"is");
  const bool negated = take(U"not");
  Expression result = wrap(Expression::Kind::kTest, std::move(input), name());
  const bool is_word = peek().kind == Lexeme::Kind::kName && !at(U"else") && !at(U"or") && !at(U"and");
  if (is_word || peek().kind == Lexeme::Kind::kLiteral || at(U"[") || at(U"{")) {
    add_operand(result, postfix(primary()));
  } else {
    result = with_arguments(std::move(result));
  }
  if (negated) return wrap(Expression::Kind::kNot, std::move(result));
  return result;
}

Expression ExpressionParser::literal() {
  if (!peek().value.is_string()) return {.value = next().value};
  Text text;
  while (peek().kind == Lexeme::Kind::kLiteral && peek().value.is_string()) text += next().value.text();
  return {.value = Value(std::move(text))};
}

Expression ExpressionParser::primary() {
  if (peek().kind == Lexeme::Kind::kName) return named(name());
  if (peek().kind == Lexeme::Kind::kLiteral) return literal();
  Expression result{.kind = Expression::Kind::kTuple};
  if (take(U"(")) {
    if (!at(U")")) result = tuple(&ExpressionParser::expression);
    expect(U")");
  } else if (take(U"[")) {
    result.kind = Expression::Kind::kList;
    comma_list(U"]", [&] { add_operand(result, expression()); });
  } else if (take(U"{")) {
    result.kind = Expression::Kind::kDict;
    comma_list(U"}", [&] {
      add_operand(result, expression());
      expect(U":");
      add_operand(result, expression());
    });
  } else {
    fail_expected("an expression");
  }
  return result;
}

}  // namespace nybble::jinja
