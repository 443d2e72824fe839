#pragma once

#include <string_view>

#include "text/jinja/value.h"

namespace nybble {

/// The entries of a JSON object, in their order, as a template's values. Empty text has none. With `is_marked`, so are
/// all the strings within those values.
jinja::Entries entries_from_json(std::string_view text, bool is_marked);

}  // namespace nybble
