// The formats whose values are evenly spaced.
#pragma once

#include "formats/format.h"

namespace nybble::formats {

struct Q4_0 : Format<Type::Q4_0, 32, 18> {
  static constexpr std::string_view kName = "Q4_0";
  static constexpr int kZero = 8;
  static constexpr Bits code_bits(int i) { return striped(2, i, 4, 16); }
};

struct Q4_1 : Format<Type::Q4_1, 32, 20> {
  static constexpr std::string_view kName = "Q4_1";
  static constexpr Bits min_scale_bits(int /*index*/) { return half_at(2); }
  static constexpr Bits code_bits(int i) { return striped(4, i, 4, 16); }
};

struct Q5_0 : Format<Type::Q5_0, 32, 22> {
  static constexpr std::string_view kName = "Q5_0";
  static constexpr int kZero = 16;
  static constexpr Bits code_bits(int i) { return striped(6, i, 4, 16) + packed(2, i, 1); }
};

struct Q5_1 : Format<Type::Q5_1, 32, 24> {
  static constexpr std::string_view kName = "Q5_1";
  static constexpr Bits min_scale_bits(int /*index*/) { return half_at(2); }
  static constexpr Bits code_bits(int i) { return striped(8, i, 4, 16) + packed(4, i, 1); }
};

struct Q8_0 : Format<Type::Q8_0, 32, 34> {
  static constexpr std::string_view kName = "Q8_0";
  static constexpr int kZero = 128;
  static constexpr Bits code_bits(int i) { return signed_byte(2 + i); }
};

/// Blocks of 256 in which each group has an unsigned scale and an unsigned amount to subtract.
template <Type type, int bytes>
struct GroupsWithMins : Format<type, 256, bytes> {
  static constexpr int group_scale(uint32_t field) { return static_cast<int>(field); }
  static constexpr int group_min(uint32_t field) { return -static_cast<int>(field); }
};

struct Q2_K : GroupsWithMins<Type::Q2_K, 84> {
  static constexpr std::string_view kName = "Q2_K";
  static constexpr int kGroup = 16;
  static constexpr Bits scale_bits(int /*index*/) { return half_at(80); }
  static constexpr Bits min_scale_bits(int /*index*/) { return half_at(82); }
  static constexpr Bits group_scale_bits(int g) { return bits(g, 0, 4); }
  static constexpr Bits group_min_bits(int g) { return bits(g, 4, 4); }
  static constexpr Bits code_bits(int i) { return striped(16, i, 2, 32); }
};

struct Q3_K : Format<Type::Q3_K, 256, 110> {
  static constexpr std::string_view kName = "Q3_K";
  static constexpr int kGroup = 16;
  static constexpr int kZero = 4;
  static constexpr Bits scale_bits(int /*index*/) { return half_at(108); }
  static constexpr Bits group_scale_bits(int g) { return striped(96, g, 4, 8) + striped(104, g, 2, 4); }
  static constexpr int group_scale(uint32_t field) { return static_cast<int>(field) - 32; }
  static constexpr Bits code_bits(int i) { return striped(32, i, 2, 32) + striped(0, i, 1, 32); }
};

/// The first 16 bytes of Q4_K and Q5_K: two scales, then eight 6-bit scales and mins.
template <Type type, int bytes>
struct SixBitGroups : GroupsWithMins<type, bytes> {
  static constexpr Bits min_scale_bits(int /*index*/) { return half_at(2); }
  static constexpr Bits group_scale_bits(int g) {
    return g < 4 ? bits(4 + g, 0, 6) : bits(8 + g, 0, 4) + bits(g, 6, 2);
  }
  static constexpr Bits group_min_bits(int g) {
    return g < 4 ? bits(8 + g, 0, 6) : bits(8 + g, 4, 4) + bits(4 + g, 6, 2);
  }
};

struct Q4_K : SixBitGroups<Type::Q4_K, 144> {
  static constexpr std::string_view kName = "Q4_K";
  static constexpr Bits code_bits(int i) { return striped(16, i, 4, 32); }
};

struct Q5_K : SixBitGroups<Type::Q5_K, 176> {
  static constexpr std::string_view kName = "Q5_K";
  static constexpr Bits code_bits(int i) { return striped(48, i, 4, 32) + striped(16, i, 1, 32); }
};

struct Q6_K : Format<Type::Q6_K, 256, 210> {
  static constexpr std::string_view kName = "Q6_K";
  static constexpr int kGroup = 16;
  static constexpr int kZero = 32;
  static constexpr Bits scale_bits(int /*index*/) { return half_at(208); }
  static constexpr Bits group_scale_bits(int g) { return signed_byte(192 + g); }
  static constexpr int group_scale(uint32_t field) { return static_cast<int>(field) - 128; }
  static constexpr Bits code_bits(int i) { return striped(0, i, 4, 64) + striped(128, i, 2, 32); }
};

struct TQ1_0 : Format<Type::TQ1_0, 256, 54> {
  static constexpr std::string_view kName = "TQ1_0";
  static constexpr int kValueLimit = 1;
  static constexpr int kZero = 1;
  static constexpr Bits scale_bits(int /*index*/) { return half_at(52); }
  static constexpr Bits code_bits(int i) {
    if (i < 160) return ternary_digit(i % 32, i / 32);
    return i < 240 ? ternary_digit(32 + i % 16, (i - 160) / 16) : ternary_digit(48 + i % 4, (i - 240) / 4);
  }
};

struct TQ2_0 : Format<Type::TQ2_0, 256, 66> {
  static constexpr std::string_view kName = "TQ2_0";
  static constexpr int kValueLimit = 1;
  static constexpr int kZero = 1;
  static constexpr Bits scale_bits(int /*index*/) { return half_at(64); }
  static constexpr Bits code_bits(int i) { return striped(0, i, 2, 32); }
};

struct Q1_0 : Format<Type::Q1_0, 128, 18> {
  static constexpr std::string_view kName = "Q1_0";
  static constexpr int kStep = 2;
  static constexpr int kZero = 1;
  static constexpr Bits code_bits(int i) { return packed(2, i, 1); }
};

struct Q2_0 : Format<Type::Q2_0, 64, 18> {
  static constexpr std::string_view kName = "Q2_0";
  static constexpr int kZero = 1;
  static constexpr Bits code_bits(int i) { return packed(2, i, 2); }
};

}  // namespace nybble::formats
