#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "text/jinja/value.h"

namespace nybble::jinja {

struct Lexeme {
  enum class Kind : uint8_t {
    kText,     ///< What lies between tags, with its white space already trimmed.
    kName,     ///< Keywords too.
    kLiteral,  ///< A string or a number.
    kSymbol,   ///< Operators, brackets, and the tags' own {{ }} {% %}.
    kEnd,
  };

  Kind kind;
  int line;
  Value value;  ///< For a name or a symbol, its spelling.
};

/// Cuts up a template as Jinja does with `trim_blocks` and `lstrip_blocks`. The last lexeme is kEnd.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace nybble::jinja
