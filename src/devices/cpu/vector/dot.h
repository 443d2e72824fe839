// The one thing in which instruction sets really differ here: how each lane sums the products of four pairs of bytes.
//
// AVX-512 multiplies unsigned bytes by signed ones, so weights are shifted to start at zero. AVX2 does too, but gives
// 16-bit sums: a format with small values keeps a whole run in those, and one with large values moves its signs over
// to the inputs. Everything else multiplies signed bytes.
#pragma once

#include "devices/cpu/vector/integers.h"
#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// Completes what a format alone decides, given that its values go from `lowest` to `highest`.
constexpr Recipe recipe_for(Recipe recipe, int lowest, int highest) {
  const bool is_small = highest - lowest <= INT8_MAX;
  // The 16-bit sums may wrap on the way, so only the values themselves have to be small, not their bytes.
  const auto fits_16_bits = [&](int run) { return is_small && run / 2 * 127 * HWY_MAX(-lowest, highest) <= INT16_MAX; };
  recipe.is_narrow = kIsa == Isa::kAvx2 && fits_16_bits(16);
  recipe.run = recipe.is_narrow && !fits_16_bits(recipe.group) ? 16 : recipe.group;
  recipe.zero = kIsa == Isa::kAvx512 || (kIsa == Isa::kAvx2 ? recipe.is_narrow : is_small) ? -lowest : 0;
  return recipe;
}

/// On x86 this is one instruction, and Highway's SumsOf2 is four.
HWY_INLINE Ints add_halves(hn::Vec<decltype(kI16)> halves) {
  return hn::WidenMulPairwiseAdd(kI32, halves, hn::Set(kI16, 1));
}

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
  // Left to itself, GCC makes all of a run's products first, and spills them.
  sums = in_register(sums);
#else
  sums = hn::SumOfMulQuadAccumulate(kI32, hn::BitCast(kI8, weights), hn::BitCast(kI8, inputs), sums);
#endif
  return sums;
}

/// Adds to each lane of `sums` the products of its two 16-bit halves in `a` and `b`.
HWY_INLINE Ints add_pair_products(Ints sums, Ints a, Ints b) {
#if HWY_TARGET == HWY_AVX3_DL
  asm("vpdpwssd %2, %1, %0" : "+v"(sums.raw) : "v"(a.raw), "v"(b.raw));
  return sums;
#else
  return sums + hn::WidenMulPairwiseAdd(kI32, hn::BitCast(kI16, a), hn::BitCast(kI16, b));
#endif
}

/// Two 16-bit numbers in each lane.
HWY_INLINE Ints pair_of(Ints low, Ints high) {
  return hn::BitCast(kI32, hn::OddEven(hn::BitCast(kI16, hn::ShiftLeft<16>(high)), hn::BitCast(kI16, low)));
}

/// A group's scale in the form that `add_scaled` takes.
template <bool narrow>
HWY_INLINE Ints as_factor(Ints scale) {
  return narrow ? pair_of(scale, scale) : scale;
}

template <bool narrow>
HWY_INLINE Ints add_scaled(Ints totals, Ints sums, Ints factor) {
#if HWY_TARGET == HWY_AVX3_DL
  // As in add_products.
  asm("vpaddd %1, %0, %0" : "+v"(totals.raw) : "v"((sums * factor).raw));
  return totals;
#else
  return narrow ? add_pair_products(totals, sums, factor) : hn::MulAdd(sums, factor, totals);
#endif
}

template <bool narrow>
HWY_INLINE Floats run_total(Ints sums) {
  return hn::ConvertTo(kF32, narrow ? add_halves(hn::BitCast(kI16, sums)) : sums);
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
