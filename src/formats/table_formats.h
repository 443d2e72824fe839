// The formats whose 4-bit codes choose among 16 unevenly spaced values.
#pragma once

#include <algorithm>
#include <bit>

#include "formats/format.h"

namespace nybble::formats {

using Table = std::array<int8_t, 16>;

/// Values that crowd around zero, as weights do.
template <Type type, int weights, int bytes>
struct Nonlinear : Format<type, weights, bytes> {
  static constexpr Family kFamily = Family::kTable;
  static constexpr Table kTable = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
};

struct IQ4_NL : Nonlinear<Type::IQ4_NL, 32, 18> {
  static constexpr std::string_view kName = "IQ4_NL";
  static constexpr Bits code_bits(int i) { return striped(2, i, 4, 16); }
};

struct IQ4_XS : Nonlinear<Type::IQ4_XS, 256, 136> {
  static constexpr std::string_view kName = "IQ4_XS";
  static constexpr Bits group_scale_bits(int g) { return packed(4, g, 4) + packed(2, g, 2); }
  static constexpr int group_scale(uint32_t field) { return static_cast<int>(field) - 32; }
  static constexpr Bits code_bits(int i) { return striped(8, i, 4, 16); }
};

/// E2M1 floats, doubled to make them integers. The scales are halved to match.
template <Type type, int weights, int bytes>
struct FourBitFloats : Format<type, weights, bytes> {
  static constexpr Family kFamily = Family::kTable;
  static constexpr Table kTable = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};
  static constexpr Bits scale_bits(int index) { return packed(0, index, 8); }
};

struct MXFP4 : FourBitFloats<Type::MXFP4, 32, 17> {
  static constexpr std::string_view kName = "MXFP4";
  /// Two to the power of field - 128.
  static constexpr float scale(uint32_t field) {
    return std::bit_cast<float>(field < 2 ? 0x200000U << field : (field - 1) << 23);
  }
  static constexpr uint32_t scale_field(float scale) {
    return std::min(((std::bit_cast<uint32_t>(scale) + 0x400000) >> 23) + 1, kLargestScaleField);
  }
  static constexpr uint32_t kLargestScaleField = 0xfe;
  static constexpr Bits code_bits(int i) { return striped(1, i, 4, 16); }
};

struct NVFP4 : FourBitFloats<Type::NVFP4, 64, 36> {
  static constexpr std::string_view kName = "NVFP4";
  static constexpr int kScaleSpan = 16;
  static constexpr int kGroup = 16;
  /// An unsigned E4M3 float is the top of a half, but for the bias. Its NaN counts as zero.
  static constexpr float scale(uint32_t field) { return field == 0x7f ? 0 : half_to_float((field & 0x7f) << 7) * 128; }
  static constexpr uint32_t scale_field(float scale) {
    return std::min((float_to_half(scale / 128) + 0x40U) >> 7, kLargestScaleField);
  }
  static constexpr uint32_t kLargestScaleField = 0x7e;
  static constexpr Bits code_bits(int i) { return striped(4, i, 4, 8); }
};

}  // namespace nybble::formats
