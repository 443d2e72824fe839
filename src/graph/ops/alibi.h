#pragma once

#include <cmath>
#include <cstdint>

namespace nybble {

/// What ALiBi multiplies a head's mask by. Heads past the largest power of two take the slopes halfway between.
constexpr float alibi_slope(float max_bias, int64_t head, int64_t heads) {
  if (max_bias <= 0) return 1;
  int64_t whole = 1;
  while (2 * whole <= heads) whole *= 2;
  const float rank = head < whole ? static_cast<float>(head + 1) : static_cast<float>(head - whole) + 0.5F;
  return std::exp2(-max_bias * rank / static_cast<float>(whole));
}

}  // namespace nybble
