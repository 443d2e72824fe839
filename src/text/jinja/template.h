#pragma once

#include <string_view>

#include "text/jinja/context.h"
#include "text/jinja/syntax.h"

namespace nybble::jinja {

/// A Jinja template, in the dialect that transformers sets up for chat templates. Any thread may render one.
class Template {
 public:
  /// Throws, naming the line, if the source does not parse.
  explicit Template(std::string_view source);

  /// Throws, naming the line, if the template fails, raises an exception or goes past a limit.
  [[nodiscard]] Text render(const Entries& variables, const Limits& limits = {}) const;

 private:
  Block program_;
};

}  // namespace nybble::jinja
