#pragma once

#include <tuple>

#include "nybble/type.h"

namespace nybble::formats {

/// Calls `action(F{})` for the format F of `type`, and tells whether the tuple `List` has one.
template <class List, class Action>
constexpr bool with_format(Type type, Action&& action) {
  return [&]<class... F>(std::tuple<F...>* /*list*/) {
    return ((F::kType == type && (action(F{}), true)) || ...);
  }(static_cast<List*>(nullptr));
}

}  // namespace nybble::formats
