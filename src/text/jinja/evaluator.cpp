#include "text/jinja/evaluator.h"

#include <span>
#include <utility>

#include "text/jinja/printing.h"
#include "text/jinja/scopes.h"

namespace nybble::jinja {
namespace {

/// How a block ended.
enum class Flow : uint8_t { kNext, kBreak, kContinue };

// An error ends the whole rendering, so scopes need no unwinding.
class Evaluator {
 public:
  Evaluator(const Entries& variables, const Limits& limits) : context_(limits), scopes_(variables, context_) {}

  [[nodiscard]] int line() const { return line_; }

  Flow run(const Block& block, Text& out) {
    const Context::Nesting nesting(context_);
    for (const Statement& statement : block) {
      line_ = statement.line;
      if (const Flow flow = run(statement, out); flow != Flow::kNext) return flow;
    }
    return Flow::kNext;
  }

 private:
  Flow run(const Statement& statement, Text& out) {
    using enum Statement::Kind;
    const auto& expressions = statement.expressions;
    context_.step();
    switch (statement.kind) {
      case kPrint:
      case kFilter: print(out, result_of(statement), context_); break;
      case kSet: assign(expressions[0], result_of(statement)); break;
      case kMacro: scopes_.set(expressions[0].value, Value(scopes_.close_over(statement))); break;
      case kIf: return run_if(statement, out);
      case kFor: return run_for(statement, out);
      case kWith: return run_with(statement, out);
      case kBreak: return Flow::kBreak;
      case kContinue: return Flow::kContinue;
    }
    return Flow::kNext;
  }

  /// The statement's last expression, which takes the text of its block if it has one.
  Value result_of(const Statement& statement) {
    if (!statement.blocks.empty()) {
      scopes_.enter();
      captured_ = capture_and_leave(statement.blocks[0]);
    }
    return evaluate(statement.expressions.back());
  }

  Flow run_and_leave(const Block& block, Text& out) {
    const Flow flow = run(block, out);
    scopes_.leave();
    return flow;
  }

  Value capture_and_leave(const Block& block) {
    const int outer_line = line_;
    Text text;
    run_and_leave(block, text);
    line_ = outer_line;
    return context_.made(Value(std::move(text)));
  }

  Flow run_if(const Statement& statement, Text& out) {
    for (size_t branch = 0; branch < statement.blocks.size(); ++branch)
      if (evaluate(statement.expressions[branch]).is_true()) return run(statement.blocks[branch], out);
    return Flow::kNext;
  }

  Flow run_with(const Statement& statement, Text& out) {
    Items values;
    for (size_t index = 1; index < statement.expressions.size(); index += 2)
      values.push_back(evaluate(statement.expressions[index]));
    scopes_.enter();
    for (size_t index = 0; index < values.size(); ++index) assign(statement.expressions[2 * index], values[index]);
    return run_and_leave(statement.blocks[0], out);
  }

  Value loop_items(const Statement& statement) {
    Value source = evaluate(statement.expressions[1]);
    const bool has_condition = statement.expressions.size() > 2;
    if (source.has_items() && !has_condition) return source;
    Items items;
    scopes_.enter();
    for (const Value& item : iterate(source, context_)) {
      if (has_condition) assign(statement.expressions[0], item);
      if (!has_condition || evaluate(statement.expressions[2]).is_true()) items.push_back(item);
    }
    scopes_.leave();
    return context_.made(Value(std::move(items)));
  }

  Flow run_for(const Statement& statement, Text& out) {
    const Value list = loop_items(statement);
    for (size_t index = 0; index < list.items().size(); ++index) {
      scopes_.enter();
      scopes_.set(loop_name_, Value::loop(list, index));
      assign(statement.expressions[0], list.items()[index]);
      if (run_and_leave(statement.blocks[0], out) == Flow::kBreak) break;
    }
    if (!list.items().empty() || statement.blocks.size() == 1) return Flow::kNext;
    scopes_.enter();
    return run_and_leave(statement.blocks[1], out);
  }

  void assign(const Expression& target, const Value& value) {
    if (target.kind == Expression::Kind::kName) {
      scopes_.set(target.value, value);
    } else if (target.kind == Expression::Kind::kAttribute) {
      set_entry(evaluate(target.operands[0]).fields(), target.value, value, context_);
    } else {
      const Items parts = iterate(value, context_);
      require(parts.size() == target.operands.size(), "cannot unpack {} values into {} names", parts.size(),
              target.operands.size());
      for (size_t index = 0; index < parts.size(); ++index) assign(target.operands[index], parts[index]);
    }
  }

  Value evaluate(const Expression& expression) {
    using enum Expression::Kind;
    const Context::Nesting nesting(context_);
    const auto& operands = expression.operands;
    switch (expression.kind) {
      case kLiteral: return expression.value;
      case kName: return scopes_.get(expression.value);
      case kCaptured: return captured_;
      case kKeyword: return evaluate(operands[0]);
      case kAttribute: return attribute(evaluate(operands[0]), expression.value, context_);
      case kNot: return Value(!evaluate(operands[0]).is_true());
      case kAnd: return first_that_is(false, operands);
      case kOr: return first_that_is(true, operands);
      case kConditional: return evaluate(operands[evaluate(operands[1]).is_true() ? 0 : 2]);
      case kOperators: return fold(expression);
      case kComparisons: return compare(expression);
      case kCall:
      case kFilter:
      case kTest: return call(expression);
      default: return combine(expression);
    }
  }

  /// The expressions that first evaluate all their operands.
  Value combine(const Expression& expression) {
    using enum Expression::Kind;
    Items values;
    values.reserve(expression.operands.size());
    for (const Expression& operand : expression.operands) values.push_back(evaluate(operand));
    if (expression.kind == kSubscript) return subscript(values[0], values[1], context_);
    if (expression.kind == kSlice) return slice(values[0], values[1], values[2], values[3], context_);
    if (expression.kind != kDict)
      return context_.made(
          Value(std::move(values), expression.kind == kList ? Value::Kind::kList : Value::Kind::kTuple));
    Entries entries;
    for (size_t index = 0; index < values.size(); index += 2)
      set_entry(entries, values[index], values[index + 1], context_);
    return context_.made(Value(std::move(entries)));
  }

  /// The first operand with that truth, or else the last.
  Value first_that_is(bool truth, std::span<const Expression> operands) {
    Value value;
    for (const Expression& operand : operands) {
      value = evaluate(operand);
      if (value.is_true() == truth) break;
    }
    return value;
  }

  Value fold(const Expression& expression) {
    Value value = evaluate(expression.operands[0]);
    for (size_t index = 0; index < expression.operators.size(); ++index)
      value = apply(expression.operators[index], value, evaluate(expression.operands[index + 1]), context_);
    return value;
  }

  Value compare(const Expression& expression) {
    Value right = evaluate(expression.operands[0]);
    for (size_t index = 0; index < expression.operators.size(); ++index) {
      const Value left = std::exchange(right, evaluate(expression.operands[index + 1]));
      if (!apply(expression.operators[index], left, right, context_).is_true()) return Value(false);
    }
    return Value(true);
  }

  Value call(const Expression& expression) {
    Call call{.in = &context_, .self = evaluate(expression.operands[0])};
    for (const Expression& argument : std::span(expression.operands).subspan(1)) {
      if (argument.kind == Expression::Kind::kKeyword) {
        call.keywords.emplace_back(argument.value, evaluate(argument));
      } else {
        call.positional.push_back(evaluate(argument));
      }
    }
    if (expression.kind == Expression::Kind::kFilter) return run_filter(expression.value.text(), call);
    if (expression.kind == Expression::Kind::kTest) return Value(run_test(expression.value.text(), call));
    if (call.self.kind() == Value::Kind::kMacro) return call_macro(call);
    const auto [function, self] = call.self.function();
    call.self = self;
    return context_.made(function(call));
  }

  Value call_macro(const Call& call) {
    const Macro& macro = call.self.macro();
    const auto parameters = std::span(macro.definition->expressions).subspan(1);
    std::vector<TextView> names;
    for (const Expression& parameter : parameters) names.push_back(parameter.value.text());
    Items values(names.size());
    const std::vector<bool> given = call.bind_to(names, values);
    scopes_.enter(macro);
    for (size_t index = 0; index < names.size(); ++index) {
      const Expression& parameter = parameters[index];
      if (!given[index])
        values[index] =
            parameter.operands.empty() ? Value::undefined(parameter.value) : evaluate(parameter.operands[0]);
      scopes_.set(parameter.value, values[index]);
    }
    return capture_and_leave(macro.definition->blocks[0]);
  }

  Context context_;
  Scopes scopes_;
  Value loop_name_{U"loop"};
  Value captured_;
  int line_ = 1;
};

}  // namespace

Text evaluate(const Block& program, const Entries& variables, const Limits& limits) {
  Evaluator evaluator(variables, limits);
  Text out;
  try {
    evaluator.run(program, out);
  } catch (const std::runtime_error& error) {  // fmt's errors too.
    fail("line {}: {}", evaluator.line(), error.what());
  }
  return out;
}

}  // namespace nybble::jinja
