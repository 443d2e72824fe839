// The formats in which one code chooses the values of four or eight weights.
#pragma once

#include "formats/codebooks.h"
#include "formats/format.h"

namespace nybble::formats {

/// Expands entries that hold, for each of `span` weights, the number of one of `levels`.
template <int span, size_t entries, size_t count>
constexpr auto expand(const std::array<uint16_t, entries>& packed, const std::array<int, count>& levels) {
  constexpr int kWidth = 16 / span;
  std::array<std::array<int8_t, span>, entries> codebook{};
  for (size_t i = 0; i < entries * span; ++i) {
    codebook[i / span][i % span] =
        static_cast<int8_t>(levels[packed[i / span] >> i % span * kWidth & ((1 << kWidth) - 1)]);
  }
  return codebook;
}

/// Blocks of 256 with odd group scales, whose scale is a half divided by `divisor`.
template <Type type, int bytes, int code_span, int divisor>
struct Codebook : Format<type, 256, bytes> {
  static constexpr Family kFamily = Family::kCodebook;
  static constexpr int kCodeSpan = code_span;
  static constexpr float scale(uint32_t field) { return half_to_float(field) * (1.F / divisor); }
  static constexpr uint32_t scale_field(float scale) { return float_to_half(scale * divisor); }
  static constexpr int group_scale(uint32_t field) { return 2 * static_cast<int>(field) + 1; }
};

/// Seven signs are stored, and the eighth makes the number of negations even.
template <Type type, int bytes, int code_span, int divisor>
struct EvenSigns : Codebook<type, bytes, code_span, divisor> {
  static constexpr uint32_t negated(uint32_t sign) { return sign | (0x6996U >> ((sign ^ sign >> 4) & 15) & 1) << 7; }
};

inline constexpr std::array kTwoBitLevels = {8, 25, 43};
inline constexpr std::array kCoarseLevels = {4, 12, 20, 28, 36, 44, 52, 62};
inline constexpr std::array kOddLevels = {1, 3, 5, 7, 9, 11, 13, 15};

struct IQ2_XXS : EvenSigns<Type::IQ2_XXS, 66, 8, 8> {
  static constexpr std::string_view kName = "IQ2_XXS";
  static constexpr auto kCodebook = expand<8>(kEntriesIq2Xxs, kTwoBitLevels);
  static constexpr Bits group_scale_bits(int g) { return bits(9 + 8 * g, 4, 4); }
  static constexpr Bits code_bits(int i) { return packed(2 + i / 4 * 8, i % 4, 8); }
  static constexpr Bits sign_bits(int i) { return packed(6 + i / 4 * 8, i % 4, 7); }
};

struct IQ2_XS : EvenSigns<Type::IQ2_XS, 74, 8, 8> {
  static constexpr std::string_view kName = "IQ2_XS";
  static constexpr auto kCodebook = expand<8>(kEntriesIq2Xs, kTwoBitLevels);
  static constexpr int kGroup = 16;
  static constexpr Bits group_scale_bits(int g) { return packed(66, g, 4); }
  static constexpr Bits code_bits(int i) { return bits(2 + 2 * i, 0, 9); }
  static constexpr Bits sign_bits(int i) { return bits(3 + 2 * i, 1, 7); }
};

struct IQ2_S : Codebook<Type::IQ2_S, 82, 8, 8> {
  static constexpr std::string_view kName = "IQ2_S";
  static constexpr auto kCodebook = expand<8>(kEntriesIq2S, kTwoBitLevels);
  static constexpr int kGroup = 16;
  static constexpr Bits group_scale_bits(int g) { return packed(74, g, 4); }
  static constexpr Bits code_bits(int i) { return packed(2, i, 8) + packed(66, i, 2); }
  static constexpr Bits sign_bits(int i) { return packed(34, i, 8); }
};

struct IQ3_XXS : EvenSigns<Type::IQ3_XXS, 98, 4, 4> {
  static constexpr std::string_view kName = "IQ3_XXS";
  static constexpr auto kCodebook = expand<4>(kEntriesIq3Xxs, kCoarseLevels);
  static constexpr Bits group_scale_bits(int g) { return bits(69 + 4 * g, 4, 4); }
  static constexpr Bits code_bits(int i) { return packed(2, i, 8); }
  static constexpr Bits sign_bits(int i) { return packed(66 + i / 4 * 4, i % 4, 7); }
};

struct IQ3_S : Codebook<Type::IQ3_S, 110, 4, 1> {
  static constexpr std::string_view kName = "IQ3_S";
  static constexpr auto kCodebook = expand<4>(kEntriesIq3S, kOddLevels);
  static constexpr Bits group_scale_bits(int g) { return packed(106, g, 4); }
  static constexpr Bits code_bits(int i) { return packed(2, i, 8) + packed(66, i, 1); }
  static constexpr Bits sign_bits(int i) { return packed(74, i, 8); }
};

inline constexpr std::array kTernaryLevels = {-8, 0, 8};

/// Ternary values that one sign bit shifts up or down by an eighth. All are multiplied by eight to make them integers.
template <Type type, int bytes>
struct ShiftedTernary : Codebook<type, bytes, 8, 8> {
  static constexpr auto kCodebook = expand<8>(kEntriesIq1S, kTernaryLevels);
  static constexpr uint32_t negated(uint32_t /*sign*/) { return 0; }
  static constexpr int shift(uint32_t sign) { return 1 - 2 * static_cast<int>(sign); }
};

struct IQ1_S : ShiftedTernary<Type::IQ1_S, 50> {
  static constexpr std::string_view kName = "IQ1_S";
  static constexpr int kSignSpan = 32;
  static constexpr Bits group_scale_bits(int g) { return bits(35 + 2 * g, 4, 3); }
  static constexpr Bits code_bits(int i) { return packed(2, i, 8) + packed(34 + i / 4 * 2, i % 4, 3); }
  static constexpr Bits sign_bits(int i) { return bits(35 + 2 * i, 7, 1); }
};

struct IQ1_M : ShiftedTernary<Type::IQ1_M, 56> {
  static constexpr std::string_view kName = "IQ1_M";
  static constexpr int kGroup = 16;
  static constexpr Bits scale_bits(int /*index*/) {
    return bits(49, 4, 4) + bits(51, 4, 4) + bits(53, 4, 4) + bits(55, 4, 4);
  }
  static constexpr Bits group_scale_bits(int g) { return packed(48 + g / 4 * 2, g % 4, 3); }
  static constexpr Bits code_bits(int i) { return packed(0, i, 8) + bits(32, 4 * i, 3); }
  static constexpr Bits sign_bits(int i) { return bits(32, 4 * i + 3, 1); }
};

}  // namespace nybble::formats
