#pragma once

#include <optional>
#include <span>
#include <vector>

#include "text/jinja/lexer.h"
#include "text/jinja/syntax.h"

namespace nybble::jinja {

/// Walks the lexemes, and parses expressions by recursive descent with Jinja's precedences.
class ExpressionParser {
 public:
  explicit ExpressionParser(std::vector<Lexeme> lexemes) : lexemes_(std::move(lexemes)) {}

  [[nodiscard]] const Lexeme& peek(size_t offset = 0) const;
  const Lexeme& next();
  /// These three are for names and symbols.
  [[nodiscard]] bool at(TextView spelling, size_t offset = 0) const;
  bool take(TextView spelling);
  void expect(TextView spelling);
  Value name();
  [[noreturn]] void fail_here(std::string_view problem) const;
  [[noreturn]] void fail_expected(std::string_view wanted) const;

  /// Runs `parse` one level deeper, within a bound that keeps the stack from overflowing.
  auto nested(const auto& parse) {
    if (++depth_ > kMaxDepth) fail_here("it nests too deeply");
    auto result = parse();
    --depth_;
    return result;
  }

  /// Calls `parse` for each item of a list with commas, up to and including `closing`.
  void comma_list(TextView closing, const auto& parse) {
    for (bool first = true; !take(closing); first = false) {
      if (!first) expect(U",");
      if (first || !at(closing)) parse();
    }
  }

  Expression expression();
  /// Stops before an `if`.
  Expression disjunction();
  Expression primary();
  /// One item, or a tuple of them if there are commas.
  Expression tuple(Expression (ExpressionParser::*item)());
  /// A filter's name and arguments, with the bar already taken.
  Expression filter(Expression input);

 private:
  static constexpr int kMaxDepth = 100;

  Expression wrap(Expression::Kind kind, Expression first, Value value = {}) const;
  void add_operand(Expression& parent, Expression operand) const;

  Expression conjunction();
  Expression negation();
  std::optional<Operator> take_operator(int level);
  Expression operators(int level);
  Expression unary();
  Expression postfix(Expression object);
  Expression subscript(Expression object);
  Expression test(Expression input);
  Expression literal();
  Expression with_arguments(Expression call);

  std::vector<Lexeme> lexemes_;
  size_t at_ = 0;
  int depth_ = 0;
};

}  // namespace nybble::jinja
