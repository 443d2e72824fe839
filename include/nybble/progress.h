#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace nybble {

/// Hears that `done` of `total` units of `task` are finished. A task ends when the two are equal.
using Progress = std::function<void(std::string_view task, int64_t done, int64_t total)>;

}  // namespace nybble
