#include "text/jinja/parser.h"

#include <initializer_list>
#include <utility>

#include "base/fail.h"
#include "text/jinja/expression_parser.h"

namespace nybble::jinja {
namespace {

class Parser {
 public:
  explicit Parser(std::string_view source) : in_(lex(source)) {}

  /// Parses up to the tag whose name is one of `ends`, and stops at that name. With no `ends`, parses all the rest.
  Block block(std::initializer_list<TextView> ends) {
    Block statements;
    while (in_.peek().kind != Lexeme::Kind::kEnd) {
      Statement statement{.line = in_.peek().line};
      if (in_.take(U"{%")) {
        if (std::ranges::any_of(ends, [&](TextView end) { return in_.at(end); })) return statements;
        statement.kind = in_.nested([&] { return tag(statement); });
        in_.expect(U"%}");
      } else if (in_.take(U"{{")) {
        statement.expressions.push_back(in_.tuple(&ExpressionParser::expression));
        in_.expect(U"}}");
      } else {
        statement.expressions.push_back({.value = in_.next().value});
      }
      statements.push_back(std::move(statement));
    }
    if (ends.size() > 0) in_.fail_expected(to_utf8(*ends.begin()));
    return statements;
  }

 private:
  /// Fills in the statement, up to the closing of its last tag.
  Statement::Kind tag(Statement& statement) {
    const Text name(in_.name().text());
    if (name == U"if") return if_tag(statement);
    if (name == U"for") return for_tag(statement);
    if (name == U"set") return set_tag(statement);
    if (name == U"macro") return macro_tag(statement);
    if (name == U"with") return with_tag(statement);
    if (name == U"filter") {
      statement.expressions.push_back(filters(in_.filter(captured())));
      closed_body(statement, U"endfilter");
      return Statement::Kind::kFilter;
    }
    if (name == U"generation") {  // Transformers marks the assistant's part with it, for training.
      closed_body(statement, U"endgeneration");
      return Statement::Kind::kWith;
    }
    if (in_loop_ && name == U"break") return Statement::Kind::kBreak;
    if (in_loop_ && name == U"continue") return Statement::Kind::kContinue;
    in_.fail_here(fmt::format("the tag {:?} is out of place or not supported", to_utf8(name)));
  }

  void body(Statement& statement, std::initializer_list<TextView> ends) {
    in_.take(U":");
    in_.expect(U"%}");
    statement.blocks.push_back(block(ends));
  }

  /// A body that `break` and `continue` cannot leave.
  void closed_body(Statement& statement, TextView end) {
    const bool was_in_loop = std::exchange(in_loop_, false);
    body(statement, {end});
    in_.expect(end);
    in_loop_ = was_in_loop;
  }

  static Expression captured() { return {.kind = Expression::Kind::kCaptured}; }
  static Expression always() { return {.value = Value(true)}; }

  Expression filters(Expression input) {
    while (in_.take(U"|")) input = in_.filter(std::move(input));
    return input;
  }

  void check_target(const Expression& target) const {
    if (target.kind != Expression::Kind::kName && target.kind != Expression::Kind::kTuple)
      in_.fail_here("only names can be assigned to");
    for (const Expression& part : target.operands) check_target(part);
  }

  Expression target() {
    Expression names = in_.tuple(&ExpressionParser::primary);
    check_target(names);
    return names;
  }

  Statement::Kind if_tag(Statement& statement) {
    for (bool more = true; more; more = in_.take(U"elif")) {
      statement.expressions.push_back(in_.tuple(&ExpressionParser::disjunction));
      body(statement, {U"endif", U"elif", U"else"});
    }
    if (in_.take(U"else")) {
      statement.expressions.push_back(always());
      body(statement, {U"endif"});
    }
    in_.expect(U"endif");
    return Statement::Kind::kIf;
  }

  Statement::Kind for_tag(Statement& statement) {
    statement.expressions.push_back(target());
    in_.expect(U"in");
    statement.expressions.push_back(in_.tuple(&ExpressionParser::disjunction));
    if (in_.take(U"if")) statement.expressions.push_back(in_.expression());
    const bool was_in_loop = std::exchange(in_loop_, true);
    body(statement, {U"endfor", U"else"});
    in_loop_ = was_in_loop;
    if (in_.take(U"else")) body(statement, {U"endfor"});
    in_.expect(U"endfor");
    return Statement::Kind::kFor;
  }

  Statement::Kind set_tag(Statement& statement) {
    if (in_.at(U".", 1)) {
      Expression field{.kind = Expression::Kind::kAttribute};
      field.operands.push_back({.kind = Expression::Kind::kName, .value = in_.name()});
      in_.expect(U".");
      field.value = in_.name();
      statement.expressions.push_back(std::move(field));
    } else {
      statement.expressions.push_back(target());
    }
    if (in_.take(U"=")) {
      statement.expressions.push_back(in_.tuple(&ExpressionParser::expression));
    } else {
      statement.expressions.push_back(filters(captured()));
      closed_body(statement, U"endset");
    }
    return Statement::Kind::kSet;
  }

  Statement::Kind with_tag(Statement& statement) {
    while (!in_.at(U"%}")) {
      if (!statement.expressions.empty()) in_.expect(U",");
      statement.expressions.push_back(target());
      in_.expect(U"=");
      statement.expressions.push_back(in_.expression());
    }
    body(statement, {U"endwith"});
    in_.expect(U"endwith");
    return Statement::Kind::kWith;
  }

  Statement::Kind macro_tag(Statement& statement) {
    statement.expressions.push_back({.kind = Expression::Kind::kName, .value = in_.name()});
    in_.expect(U"(");
    in_.comma_list(U")", [&] {
      Expression parameter{.kind = Expression::Kind::kName, .value = in_.name()};
      if (in_.take(U"=")) parameter.operands.push_back(in_.expression());
      statement.expressions.push_back(std::move(parameter));
    });
    closed_body(statement, U"endmacro");
    return Statement::Kind::kMacro;
  }

  ExpressionParser in_;
  bool in_loop_ = false;
};

}  // namespace

Block parse(std::string_view source) { return Parser(source).block({}); }

}  // namespace nybble::jinja
