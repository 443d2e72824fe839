// The tree that the parser makes of a template.
#pragma once

#include <cstdint>
#include <vector>

#include "text/jinja/operators.h"
#include "text/jinja/value.h"

namespace nybble::jinja {

struct Expression {
  enum class Kind : uint8_t {
    kLiteral,      ///< value
    kName,         ///< value
    kList,         ///< items...
    kTuple,        ///< items...
    kDict,         ///< key, value, key, value...
    kAttribute,    ///< object; value is the name
    kSubscript,    ///< object, key
    kSlice,        ///< object, start, stop, step
    kCall,         ///< function, arguments...
    kFilter,       ///< input, arguments...; value is the name
    kTest,         ///< input, arguments...; value is the name
    kKeyword,      ///< An argument with a name, which is in value.
    kCaptured,     ///< The text of the block that a filter is applied to.
    kNot,          ///< operand
    kAnd,          ///< operands...
    kOr,           ///< operands...
    kOperators,    ///< operands..., with an operator between each two, taken from the left
    kComparisons,  ///< The same, but a < b < c means a < b and b < c.
    kConditional,  ///< result, condition, result otherwise
  };

  Kind kind = Kind::kLiteral;
  Value value;
  std::vector<Expression> operands;
  std::vector<Operator> operators;
  int height = 0;
};

struct Statement;
using Block = std::vector<Statement>;

struct Statement {
  enum class Kind : uint8_t {
    kPrint,   ///< expression
    kIf,      ///< A condition for each block.
    kFor,     ///< target, items, any condition; the body, and any block for when there are no items
    kSet,     ///< target, expression; with a block, the expression filters its text
    kFilter,  ///< expression; the block whose text it filters
    kWith,    ///< target, expression, target, expression...; the block
    kMacro,   ///< name, then the parameters, each with any default as its operand; the body
    kBreak,
    kContinue,
  };

  Kind kind = Kind::kPrint;
  int line = 0;
  std::vector<Expression> expressions;
  std::vector<Block> blocks;
};

}  // namespace nybble::jinja
