// The one thing in which instruction sets really differ here: how each lane sums the products of four pairs of bytes.
//
// AVX-512 multiplies unsigned bytes by signed ones, so weights are shifted to start at zero. AVX2 does too, but gives
// 16-bit sums: a format with small values keeps a whole group in those, and one with large values moves its signs over
// to the inputs. Everything else multiplies signed bytes.
#pragma once

#include "devices/cpu/vector/integers.h"
#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// How a format's values reach the multiplier.
struct Encoding {
  int bias;  ///< What is added to each value to make its byte.
  Recipe recipe;
};

/// For a format with values from `lowest` to `highest`. `recipe` has what the format alone decides.
constexpr Encoding encoding_for(Recipe recipe, int lowest, int highest) {
  const auto fits_16_bits = [&](int magnitude) { return recipe.group / 2 * 127 * magnitude <= INT16_MAX; };
  const bool is_small = highest - lowest <= INT8_MAX;
  int bias = kIsa == Isa::kAvx512 || is_small ? -lowest : 0;
  recipe.zero = bias;
  if (kIsa == Isa::kAvx2) {
    // The 16-bit sums may wrap on the way, so only the centred values have to be small.
    const int middle = (highest + 1) / 2;
    if (recipe.has_offsets && lowest == 0 && !fits_16_bits(highest) && fits_16_bits(middle)) recipe.zero = middle;
    const int centre = recipe.zero - bias;
    recipe.is_narrow = is_small && fits_16_bits(HWY_MAX(centre - lowest, highest - centre));
    if (!recipe.is_narrow) bias = recipe.zero = 0;
  }
  return {bias, recipe};
}

/// On x86 this is one instruction, and Highway's SumsOf2 is four.
HWY_INLINE Ints add_halves(hn::Vec<decltype(kI16)> halves) { return hn::WidenMulPairwiseAdd(kI32, halves, hn::Set(kI16, 1)); }

/// Adds to each lane of `sums` its four weights times its four inputs.
template <bool narrow>
HWY_INLINE Ints add_products(Ints sums, Bytes weights, Bytes inputs) {
#if HWY_TARGET == HWY_AVX3_DL
  // With the intrinsic, GCC copies the sums to another register and back around every instruction.
  asm("vpdpbusd %2, %1, %0" : "+v"(sums.raw) : "v"(weights.raw), "v"(inputs.raw));
#elif HWY_TARGET == HWY_AVX2
  if constexpr (narrow) {
    sums = hn::BitCast(kI32,
                       hn::BitCast(kI16, sums) + hn::SatWidenMulPairwiseAdd(kI16, weights, hn::BitCast(kI8, inputs)));
  } else {
    const hn::Vec<decltype(kI8)> signed_inputs{_mm256_sign_epi8(inputs.raw, weights.raw)};
    const Bytes magnitudes = hn::BitCast(kU8, hn::Abs(hn::BitCast(kI8, weights)));
    sums += add_halves(hn::SatWidenMulPairwiseAdd(kI16, magnitudes, signed_inputs));
  }
  // Left to itself, GCC makes all of a group's products first, and spills them.
  asm("" : "+x"(sums.raw));
#else
  sums = hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, weights), hn::BitCast(kI8, inputs), sums);
#endif
  return sums;
}

template <bool narrow>
HWY_INLINE Floats group_total(Ints sums) {
  return hn::ConvertTo(kF32, narrow ? add_halves(hn::BitCast(kI16, sums)) : sums);
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
