#pragma once

#include <string>
#include <string_view>

#include "base/fail.h"

namespace nybble {

/// The entry of a table whose `name` this is. Throws "WHAT 'NAME' is not supported", with the choices, if there is
/// none.
template <class Table>
const auto& find_named(const Table& table, std::string_view name, std::string_view what, std::string_view advice = {}) {
  std::string choices;
  for (const auto& entry : table) {
    if (entry.name == name) return entry;
    choices.append(choices.empty() ? "" : ", ").append(entry.name);
  }
  fail("{} '{}' is not supported; these are: {}{}", what, name, choices, advice);
}

}  // namespace nybble
