#pragma once

#include "text/jinja/context.h"
#include "text/jinja/syntax.h"

namespace nybble::jinja {

/// Throws, naming the line, if the template fails or goes past a limit.
Text evaluate(const Block& program, const Entries& variables, const Limits& limits);

}  // namespace nybble::jinja
