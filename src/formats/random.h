#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "nybble/type.h"

namespace nybble::formats {

/// Fills `blocks` with valid random blocks of any type, whose elements have mean zero and about this standard
/// deviation, if the type can hold it. All codes occur, and scales vary from block to block. The bytes depend only on
/// the arguments, and a longer fill starts with a shorter one; give each piece of a parallel fill its own seed.
void fill_random(Type type, std::span<std::byte> blocks, uint64_t seed, float deviation = 1);

}  // namespace nybble::formats
