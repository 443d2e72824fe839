// The quantizers work on several blocks at once, one in each lane of a vector. Lanes never mix, so the code reads like
// that for a single block, and its results do not depend on how many lanes there are.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <utility>

namespace nybble::formats {

#ifdef __x86_64__
inline constexpr int kLanes = 8;
#else
inline constexpr int kLanes = 4;
#endif

using Floats [[gnu::vector_size(4 * kLanes)]] = float;
/// Also what comparisons give: all ones where they hold.
using Ints [[gnu::vector_size(4 * kLanes)]] = int32_t;

inline Floats all(float number) { return number - Floats{}; }
inline Ints all(int number) { return number - Ints{}; }
inline Ints bits_of(Floats floats) { return reinterpret_cast<Ints>(floats); }
inline Floats from_bits(Ints bits) { return reinterpret_cast<Floats>(bits); }
inline Floats to_floats(Ints ints) { return __builtin_convertvector(ints, Floats); }

template <class Vector>
Vector lesser(Vector a, Vector b) {
  return a < b ? a : b;
}

template <class Vector>
Vector greater(Vector a, Vector b) {
  return a > b ? a : b;
}

inline Floats magnitude(Floats floats) { return from_bits(bits_of(floats) & 0x7fffffff); }
inline Ints sign_bit(Floats floats) { return bits_of(floats) & std::numeric_limits<int32_t>::min(); }

/// Zero where the divisor is zero, or so small that the quotient might overflow.
inline Floats quotient(Floats dividend, Floats divisor) {
  const Ints usable = magnitude(divisor) >= std::numeric_limits<float>::min();
  return from_bits(bits_of(dividend / divisor) & usable);
}

template <class Result, class Vector, class Function>
Result each_lane(Vector vector, const Function& function) {
  return [&]<int... lane>(std::integer_sequence<int, lane...>) {
    return Result{function(vector[lane])...};
  }(std::make_integer_sequence<int, kLanes>{});
}

/// Within each four lanes, takes `run` from `a` and `run` from `b` in turn, beginning at lane `first`.
template <int run, int first>
Floats interleave(Floats a, Floats b) {
  return [&]<int... i>(std::integer_sequence<int, i...>) {
    return __builtin_shufflevector(a, b,
                                   (i / 4 * 4 + first + (run == 1 ? i % 4 / 2 : i % 2) + i / run % 2 * kLanes)...);
  }(std::make_integer_sequence<int, kLanes>{});
}

/// Transposes the 4 by 4 squares that four vectors make.
inline void transpose(Floats a, Floats b, Floats c, Floats d, Floats* result) {
  const Floats front_low = interleave<1, 0>(a, b);
  const Floats back_low = interleave<1, 0>(c, d);
  const Floats front_high = interleave<1, 2>(a, b);
  const Floats back_high = interleave<1, 2>(c, d);
  result[0] = interleave<2, 0>(front_low, back_low);
  result[1] = interleave<2, 2>(front_low, back_low);
  result[2] = interleave<2, 0>(front_high, back_high);
  result[3] = interleave<2, 2>(front_high, back_high);
}

using FourFloats [[gnu::vector_size(16)]] = float;

/// Spreads kLanes consecutive blocks of `size` floats over the lanes.
inline void spread(const float* blocks, ptrdiff_t size, Floats* lanes) {
  const auto load = [size]<int... lane>(const float* from, std::integer_sequence<int, lane...>) {
    FourFloats low;
    FourFloats high;
    std::memcpy(&low, from, sizeof(low));
    std::memcpy(&high, from + (kLanes - 4) * size, sizeof(high));
    return __builtin_shufflevector(low, high, lane...);
  };
  for (int i = 0; i < size; i += 4) {
    const auto row = [&](int block) {
      return load(&blocks[block * size + i], std::make_integer_sequence<int, kLanes>{});
    };
    transpose(row(0), row(1), row(2), row(3), &lanes[i]);
  }
}

/// The other way: writes 16 bytes, given one to a vector, to each of kLanes consecutive blocks of `size` bytes.
inline void gather_bytes(const Ints* bytes, ptrdiff_t size, std::byte* blocks) {
  const auto word = [&](int i) {
    return from_bits(bytes[i] | bytes[i + 1] << 8 | bytes[i + 2] << 16 | bytes[i + 3] << 24);
  };
  std::array<Floats, 4> rows;
  transpose(word(0), word(4), word(8), word(12), rows.data());
#pragma GCC unroll 4
  for (int i = 0; i < 4; ++i) {
    const FourFloats low = __builtin_shufflevector(rows[i], rows[i], 0, 1, 2, 3);
    const FourFloats high = __builtin_shufflevector(rows[i], rows[i], kLanes - 4, kLanes - 3, kLanes - 2, kLanes - 1);
    std::memcpy(blocks + i * size, &low, sizeof(low));
    std::memcpy(blocks + (i + kLanes - 4) * size, &high, sizeof(high));
  }
}

struct Halves {
  Ints bits;
  Floats values;
};

/// The nearest finite 16-bit floats.
inline Halves nearest_halves(Floats floats) {
  constexpr int kLeastExponent = std::bit_cast<int>(0x1p-14F);
  const Ints held = lesser(bits_of(magnitude(floats)), all(std::bit_cast<int>(65504.F)));
  const Ints exponent = greater(held & 0x7f800000, all(kLeastExponent));
  // Floats near this are as far apart as the halves near `held`, so adding it does the rounding.
  const Floats rounder = from_bits(exponent + (13 << 23));
  const Floats sum = from_bits(held) + rounder;
  const Ints bits = bits_of(sum) - bits_of(rounder) + ((exponent - kLeastExponent) >> 13);
  return {bits | (sign_bit(floats) >> 16 & 0x8000), from_bits(bits_of(sum - rounder) | sign_bit(floats))};
}

}  // namespace nybble::formats
