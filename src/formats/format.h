// What a block format is. Every one of them stores
//
//     weight = scale * group_scale * value(code, sign) + min_scale * group_min
//
// where group_scale, value and group_min are small integers. A format says where the bits of those six fields lie and
// what they mean. Its decoder, its quantizer and each device's repacker and kernels are all derived from that.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "base/half.h"
#include "formats/bits.h"
#include "nybble/type.h"

namespace nybble::formats {

/// How a code becomes a value.
enum class Family : uint8_t {
  kInteger,   ///< code * kStep - kZero
  kTable,     ///< kTable[code], of 16 entries
  kCodebook,  ///< kCodebook[code] holds kCodeSpan values, which the sign field negates or shifts
};

/// The base of every format: a format hides the members in which it differs, and adds `kName` and `code_bits`.
template <Type type, int weights, int bytes>
struct Format {
  static constexpr Type kType = type;
  static constexpr int kWeights = weights;
  static constexpr int kBytes = bytes;
  static constexpr Family kFamily = Family::kInteger;

  // How many weights share one number of each field.
  static constexpr int kScaleSpan = weights;
  static constexpr int kGroup = 32;
  static constexpr int kCodeSpan = 1;
  static constexpr int kSignSpan = 8;

  // Where a block keeps each number. A field of no bits is absent.
  static constexpr Bits scale_bits(int /*index*/) { return half_at(0); }
  static constexpr Bits min_scale_bits(int /*index*/) { return {}; }
  static constexpr Bits group_scale_bits(int /*group*/) { return {}; }
  static constexpr Bits group_min_bits(int /*group*/) { return {}; }
  static constexpr Bits sign_bits(int /*index*/) { return {}; }

  // What the numbers mean. An absent field reads as zero.
  static constexpr float scale(uint32_t field) { return half_to_float(field); }
  /// The field of the nearest scale, and that of the largest finite one.
  static constexpr uint32_t scale_field(float scale) { return float_to_half(scale); }
  static constexpr uint32_t kLargestScaleField = 0x7bff;
  static constexpr float min_scale(uint32_t field) { return half_to_float(field); }
  static constexpr int group_scale(uint32_t /*field*/) { return 1; }
  static constexpr int group_min(uint32_t /*field*/) { return 1; }
  static constexpr int kStep = 1;
  static constexpr int kZero = 0;
  /// Quantizers use no value of greater magnitude, even if a code has one: other programs' kernels count on that.
  static constexpr int kValueLimit = 127;
  /// A bit for each of eight weights, set if its codebook value is negated.
  static constexpr uint32_t negated(uint32_t sign) { return sign; }
  /// What is added to a codebook value.
  static constexpr int shift(uint32_t /*sign*/) { return 0; }
};

enum class Field : uint8_t { kScale, kMinScale, kGroupScale, kGroupMin, kCode, kSign };

/// Where a block of format F keeps number `index` of a field.
template <class F>
constexpr Bits locate(Field field, int index) {
  switch (field) {
    case Field::kScale: return F::scale_bits(index);
    case Field::kMinScale: return F::min_scale_bits(index);
    case Field::kGroupScale: return F::group_scale_bits(index);
    case Field::kGroupMin: return F::group_min_bits(index);
    case Field::kCode: return F::code_bits(index);
    case Field::kSign: return F::sign_bits(index);
  }
  return {};
}

/// The bits in one number of a field.
template <class F>
constexpr int field_width(Field field) {
  return locate<F>(field, 0).width();
}

/// The weights that share one number of a field.
template <class F>
constexpr int field_span(Field field) {
  return std::array{
      F::kScaleSpan, F::kScaleSpan, F::kGroup, F::kGroup, F::kCodeSpan, F::kSignSpan}[static_cast<int>(field)];
}

/// The numbers that a block holds of a field.
template <class F>
constexpr int field_count(Field field) {
  return field_width<F>(field) == 0 ? 0 : F::kWeights / field_span<F>(field);
}

template <class F>
inline constexpr bool kHasMin = field_width<F>(Field::kMinScale) > 0;

/// Whether the scale is a half, which has a sign, and not one of the unsigned 8-bit floats.
template <class F>
inline constexpr bool kHalfScale = field_width<F>(Field::kScale) == 16;

/// The value of weight `index` of a block, given its number from the codebook.
template <class F>
constexpr int with_sign(int entry, uint32_t sign, int index) {
  return ((F::negated(sign) >> index % 8 & 1) != 0 ? -entry : entry) + F::shift(sign);
}

/// The value of weight `index` of a block, given the code and the sign that cover it. It fits a signed byte.
template <class F>
constexpr int value(uint32_t code, uint32_t sign = 0, int index = 0) {
  if constexpr (F::kFamily == Family::kInteger) {
    return static_cast<int>(code) * F::kStep - F::kZero;
  } else if constexpr (F::kFamily == Family::kTable) {
    return F::kTable[code];
  } else {
    return with_sign<F>(F::kCodebook[code][index % F::kCodeSpan], sign, index);
  }
}

}  // namespace nybble::formats
