#pragma once

#include <string_view>

#include "text/jinja/syntax.h"

namespace nybble::jinja {

/// Throws, naming the line, if the source is malformed or uses a tag that is not supported.
Block parse(std::string_view source);

}  // namespace nybble::jinja
