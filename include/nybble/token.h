#pragma once

#include <cstdint>

namespace nybble {

/// An index into a model's vocabulary.
using Token = int32_t;

}  // namespace nybble
