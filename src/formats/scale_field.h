// From a real scale to the field that stores it.
#pragma once

#include "formats/format.h"

namespace nybble::formats {

/// Whether the scale is a half, which has a sign, and not one of the unsigned 8-bit floats.
template <class F>
inline constexpr bool kHalfScale = field_width<F>(Field::kScale) == 16;

/// Scales grow with their field up to this one, which is the last that is finite.
template <class F>
inline constexpr uint32_t kLargestScaleField = kHalfScale<F>         ? 0x7bff
                                               : F::scale(0x7f) == 0 ? 0x7e
                                                                     : 0xfe;

/// The field whose scale is nearest to `scale`, which is not negative.
template <class F>
constexpr uint32_t nearest_scale_field(float scale) {
  uint32_t field = 0;
  for (uint32_t bit = std::bit_floor(kLargestScaleField<F>); bit > 0; bit /= 2) {
    const uint32_t next = field + bit;
    if (next <= kLargestScaleField<F> && F::scale(next) - scale < scale - F::scale(next - 1)) field = next;
  }
  return field;
}

}  // namespace nybble::formats
