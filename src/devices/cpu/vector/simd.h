// What every file in this folder starts from. Each keeps its functions between HWY_BEFORE_NAMESPACE and
// HWY_AFTER_NAMESPACE, which alone turn the instruction set on, so no inline function of another header can use it.
#pragma once

#include <hwy/highway.h>

#include <cstddef>
#include <cstdint>

#include "devices/cpu/isa.h"
#include "nybble/type.h"

/// For a lambda that takes or gives vectors, which must stay in registers.
#define NYBBLE_INLINE __attribute__((always_inline))
/// A loop over registers: the count is a constant, and it is always unrolled.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define NYBBLE_EACH(index, count) _Pragma("GCC unroll 32") for (int index = 0; index < (count); ++index)
/// Ends a file: its `kKernels` is this instruction set's Table.
#define NYBBLE_EXPORT_KERNELS(Table)                                                                    \
  template <>                                                                                           \
  const nybble::cpu::Table& nybble::cpu::compiled<nybble::cpu::Table, nybble::cpu::Isa::NYBBLE_ISA>() { \
    return HWY_NAMESPACE::kKernels;                                                                     \
  }                                                                                                     \
  static_assert(true)

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

inline constexpr Isa kIsa = Isa::NYBBLE_ISA;

inline constexpr hn::ScalableTag<float> kF32;
inline constexpr hn::ScalableTag<int32_t> kI32;
inline constexpr hn::ScalableTag<uint32_t> kU32;
inline constexpr hn::ScalableTag<int16_t> kI16;
inline constexpr hn::ScalableTag<int8_t> kI8;
inline constexpr hn::ScalableTag<uint8_t> kU8;

using Floats = hn::Vec<decltype(kF32)>;
using Ints = hn::Vec<decltype(kI32)>;
using Words = hn::Vec<decltype(kU32)>;
using Bytes = hn::Vec<decltype(kU8)>;

/// The floats in a vector.
inline constexpr int kLanes = hn::MaxLanes(kF32);
inline constexpr int kRegisters = HWY_ARCH_X86 && kIsa != Isa::kAvx512 ? 16 : 32;

HWY_INLINE Floats splat(float value) { return hn::Set(kF32, value); }
HWY_INLINE Floats load(const float* from) { return hn::LoadU(kF32, from); }
HWY_INLINE void store(Floats values, float* to) { hn::StoreU(values, kF32, to); }

HWY_INLINE void prefetch(const std::byte* address) { __builtin_prefetch(address); }

/// Makes the compiler hold a vector in a register at this point.
template <class Vector>
HWY_INLINE Vector in_register(Vector vector) {
#if HWY_ARCH_X86
  asm("" : "+v"(vector.raw));
#endif
  return vector;
}

/// How many of `left` tokens the next tile takes. The last two share theirs evenly, as a tile of few is slow.
template <int most>
HWY_INLINE int next_tile(int64_t left) {
  return static_cast<int>(left <= most ? left : HWY_MIN(most, (left + 1) / 2));
}

/// Calls `action<count>()`, for a count from 1 to `most`.
template <int most, class Action>
HWY_INLINE void with_count(int count, const Action& action) {
  if constexpr (most > 1) {
    if (count < most) return with_count<most - 1>(count, action);
  }
  action.template operator()<most>();
}

template <Type type>
inline constexpr int kElementBytes = type == Type::F32 ? 4 : 2;

/// Halves, given as their bits.
HWY_INLINE Floats from_halves(hn::Vec<hn::Rebind<uint16_t, decltype(kF32)>> bits) {
  const Floats values = hn::PromoteTo(kF32, hn::BitCast(hn::Rebind<hwy::float16_t, decltype(kF32)>(), bits));
  if constexpr (HWY_ARCH_ARM || kIsa != Isa::kBaseline) return values;
  // Highway's emulation reads infinity and NaN as large numbers.
  return hn::Or(values, hn::IfThenElseZero(hn::Abs(values) >= splat(65536), hn::Inf(kF32)));
}

/// A vector of F32, F16 or BF16 elements.
template <Type type>
HWY_INLINE Floats load_as(const std::byte* from) {
  if constexpr (type == Type::F32) {
    return load(reinterpret_cast<const float*>(from));
  } else {
    const auto bits = hn::LoadU(hn::Rebind<uint16_t, decltype(kF32)>(), reinterpret_cast<const uint16_t*>(from));
    if constexpr (type == Type::F16) return from_halves(bits);
    return hn::BitCast(kF32, hn::ShiftLeft<16>(hn::PromoteTo(kU32, bits)));
  }
}

/// e to the power of x <= 0, to two parts in ten million. It is zero below -80, so that what it multiplies does not
/// become subnormal and slow.
HWY_INLINE Floats exp_of_negative(Floats x) {
  // Adding this rounds to an integer, and leaves that integer's biased exponent in the low bits.
  const Floats rounder = splat(0x1.8p23F + 127);
  const Floats rounded = hn::MulAdd(x, splat(1.44269504F), rounder);
  const Floats power = rounded - rounder;
  // The logarithm of two comes in two parts, the first so short that its product is exact.
  const Floats rest = hn::NegMulAdd(power, splat(1.42860682e-6F), hn::NegMulAdd(power, splat(0x1.62e4p-1F), x));
  Floats series = splat(8.2903e-3F);
  series = hn::MulAdd(series, rest, splat(4.189793e-2F));
  series = hn::MulAdd(series, rest, splat(0.16667636F));
  series = hn::MulAdd(series, rest, splat(0.49999149F));
  series = hn::MulAdd(series, rest, splat(0.9999997F));
  series = hn::MulAdd(series, rest, splat(1));
  return hn::IfThenZeroElse(x < splat(-80), series * hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, rounded))));
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
