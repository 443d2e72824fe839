// The table of scalar functions, on vectors. Highway's functions hold only within a range; these hold everywhere.
#include "devices/cpu/vector/functions.h"

#include <algorithm>
#include <limits>

#include "devices/cpu/vector/simd.h"
#include "graph/ops/scalar.h"
// This one has to follow highway.h.
#include <hwy/contrib/math/math-inl.h>

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// Unlike Min and Max, these pass a NaN in `x` on.
HWY_INLINE Floats at_most(Floats x, float high) { return hn::IfThenElse(x > splat(high), splat(high), x); }
HWY_INLINE Floats at_least(Floats x, float low) { return hn::IfThenElse(x < splat(low), splat(low), x); }
HWY_INLINE Floats clamp(Floats x, float low, float high) {
  return hn::IfThenElse(x < splat(low), splat(low), at_most(x, high));
}

HWY_INLINE Floats step(Floats x) { return hn::IfThenElseZero(x > splat(0), splat(1)); }
HWY_INLINE Floats hard_sigmoid(Floats x) { return clamp((x + splat(3)) / splat(6), 0, 1); }

HWY_INLINE Floats round(Floats x) { return hn::Trunc(x + hn::CopySignToAbs(splat(0x1.fffffep-2F), x)); }

// Past this, e to the power of x is infinite.
constexpr float kLargestExponent = 89;
HWY_INLINE Floats exp(Floats x) { return hn::IfThenElse(hn::IsNaN(x), x, hn::Exp(kF32, at_most(x, kLargestExponent))); }

HWY_INLINE Floats expm1(Floats x) {
  // Below this, the result is minus one.
  constexpr float kLeastExponent = -20;
  const Floats held = at_least(at_most(x, kLargestExponent), kLeastExponent);
  // As in exp_of_negative, but for half of the power of two, which is finite up to the largest exponent.
  const Floats rounder = splat(0x1.8p23F + 126);
  const Floats rounded = hn::MulAdd(held, splat(1.44269504F), rounder);
  const Floats power = rounded - rounder;
  const Floats rest = hn::NegMulAdd(power, splat(1.42860682e-6F), hn::NegMulAdd(power, splat(0x1.62e4p-1F), held));
  const Floats half = hn::BitCast(kF32, hn::ShiftLeft<23>(hn::BitCast(kU32, rounded)));
  // Taylor's series is good to 2e-8. Taking its terms in pairs shortens the chain of dependent steps.
  const auto pair = [rest](float even, float odd) NYBBLE_INLINE { return hn::MulAdd(rest, splat(odd), splat(even)); };
  const Floats square = rest * rest;
  const Floats tail = hn::MulAdd(hn::MulAdd(pair(1.F / 720, 1.F / 5040), square, pair(1.F / 24, 1.F / 120)), square,
                                 pair(1.F / 2, 1.F / 6));
  const Floats halved = hn::MulAdd(hn::MulAdd(tail, square, rest), half, half - splat(0.5F));
  return hn::IfThenElse(hn::Abs(x) < splat(0x1p-24F), x, halved + halved);
}

HWY_INLINE Floats log(Floats x) {
  const Floats infinity = hn::Inf(kF32);
  const Floats special = hn::IfThenElse(x == splat(0), hn::Neg(infinity), hn::Sqrt(x));
  return hn::IfThenElse(hn::And(x > splat(0), x < infinity), hn::Log(kF32, x), special);
}

HWY_INLINE Floats sigmoid(Floats x) {
  const Floats small = exp_of_negative(hn::Neg(hn::Abs(x)));
  return hn::IfThenElse(x < splat(0), small, splat(1)) / (splat(1) + small);
}

/// x * sigmoid(-z), in fewer steps. exp_of_negative holds up to the largest exponent too, and is infinite there.
HWY_INLINE Floats damped(Floats x, Floats z) {
  return x / (splat(1) + exp_of_negative(hn::Min(z, splat(kLargestExponent))));
}

HWY_INLINE Floats tanh(Floats x) {
  // Below this the quotient would cancel, and Taylor's series is good to 1e-8.
  constexpr float kNear = 0.25F;
  const Floats small = exp_of_negative(hn::Abs(x) * splat(-2));
  const Floats square = x * x;
  Floats series = splat(62.F / 2835);
#pragma GCC unroll 4
  for (const float term : {-17.F / 315, 2.F / 15, -1.F / 3, 1.F}) series = hn::MulAdd(series, square, splat(term));
  return hn::IfThenElse(hn::Abs(x) < splat(kNear), series * x,
                        hn::CopySignToAbs((splat(1) - small) / (splat(1) + small), x));
}

HWY_INLINE Floats softplus(Floats x) {
  const Floats small = exp_of_negative(hn::Neg(hn::Abs(x)));
  // A least-squares fit of log(1 + z) / z from 0 to 1, good to 7e-8.
  Floats series = splat(5.10595226e-3F);
#pragma GCC unroll 8
  for (const float term : {-0.02899267F, 0.077382305F, -0.135907763F, 0.190714197F, -0.248339839F, 0.333179414F,
                           -0.499994363F, 0.99999997F})
    series = hn::MulAdd(series, small, splat(term));
  return hn::MulAdd(series, small, at_least(x, 0));
}

HWY_INLINE Floats gelu(Floats x) {
  constexpr auto kSlope = static_cast<float>(2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi);
  return damped(x, x * hn::MulAdd(x * x, splat(-kSlope * 0.044715F), splat(-kSlope)));
}

/// By Abramowitz and Stegun's formula 7.1.26 for erfc, which is good to 1.5e-7.
HWY_INLINE Floats gelu_erf(Floats x) {
  const Floats t = splat(1) / hn::MulAdd(hn::Abs(x), splat(0.3275911F / std::numbers::sqrt2_v<float>), splat(1));
  Floats series = splat(0);
  for (const float term : {1.061405429F, -1.453152027F, 1.421413741F, -0.284496736F, 0.254829592F})
    series = hn::MulAdd(series, t, splat(term / 2));
  const Floats tail = series * t * exp_of_negative(x * x * splat(-0.5F));
  return x * hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
}

/// `near` is Highway's sine or cosine of x, which the few angles beyond its range have to redo one by one.
HWY_INLINE Floats wave(const Scalar& scalar, Floats x, Floats near) {
  constexpr float kRange = 30000;
  if (hn::AllTrue(kF32, hn::Abs(x) <= splat(kRange))) return near;
  float angles[kLanes];
  float values[kLanes];
  store(x, angles);
  store(near, values);
  for (int i = 0; i < kLanes; ++i) {
    if (!(std::abs(angles[i]) <= kRange))
      values[i] = scalar.function == Function::kSin ? std::sin(angles[i]) : std::cos(angles[i]);
  }
  return load(values);
}

HWY_NOINLINE void apply_to_vectors(const FunctionKernels::Traffic& traffic, const Scalar& scalar, const float* xs,
                                   const float* ys, float* result, int64_t count) {
  const float a = scalar.constants[0];
  const float b = scalar.constants[1];
  const float c = scalar.constants[2];
  const float d = scalar.constants[3];
  const auto put = [result, ahead = traffic.ahead, streams = traffic.streams](Floats values, int64_t i) NYBBLE_INLINE {
    ahead.fetch_at(i);
    streams ? hn::Stream(values, kF32, result + i) : store(values, result + i);
  };
  // NOLINTBEGIN(bugprone-macro-parentheses)
#define NYBBLE_CASE(function, expression)             \
  case Function::function:                            \
    for (int64_t i = 0; i < count; i += kLanes) {     \
      const Floats x = load(xs + i);                  \
      [[maybe_unused]] const Floats y = load(ys + i); \
      put(expression, i);                             \
    }                                                 \
    return
  // NOLINTEND(bugprone-macro-parentheses)
  switch (scalar.function) {
    NYBBLE_CASE(kAdd, x + y);
    NYBBLE_CASE(kSubtract, x - y);
    NYBBLE_CASE(kMultiply, (x * y));
    NYBBLE_CASE(kDivide, x / y);
    NYBBLE_CASE(kMultiplyClamped, (x * (clamp(y, -a, a) + splat(b))));
    NYBBLE_CASE(kNegate, hn::Neg(x));
    NYBBLE_CASE(kScale, hn::MulAdd(x, splat(a), splat(b)));
    NYBBLE_CASE(kClamp, clamp(x, a, b));
    NYBBLE_CASE(kAbs, hn::Abs(x));
    NYBBLE_CASE(kSign, step(x) - step(hn::Neg(x)));
    NYBBLE_CASE(kStep, step(x));
    NYBBLE_CASE(kFloor, hn::Floor(x));
    NYBBLE_CASE(kCeil, hn::Ceil(x));
    NYBBLE_CASE(kRound, round(x));
    NYBBLE_CASE(kTrunc, hn::Trunc(x));
    NYBBLE_CASE(kSquare, (x * x));
    NYBBLE_CASE(kSqrt, hn::Sqrt(x));
    NYBBLE_CASE(kExp, exp(x));
    NYBBLE_CASE(kExpm1, expm1(x));
    NYBBLE_CASE(kLog, log(x));
    NYBBLE_CASE(kSin, wave(scalar, x, hn::Sin(kF32, x)));
    NYBBLE_CASE(kCos, wave(scalar, x, hn::Cos(kF32, x)));
    NYBBLE_CASE(kTanh, tanh(x));
    NYBBLE_CASE(kRelu, at_least(x, 0));
    NYBBLE_CASE(kLeakyRelu, hn::IfThenElse(x < splat(0), splat(a) * x, x));
    NYBBLE_CASE(kElu, hn::IfThenElse(x > splat(0), x, expm1(x)));
    NYBBLE_CASE(kSigmoid, sigmoid(x));
    NYBBLE_CASE(kHardSigmoid, hard_sigmoid(x));
    NYBBLE_CASE(kHardSwish, (x * hard_sigmoid(x)));
    NYBBLE_CASE(kSoftplus, softplus(x));
    NYBBLE_CASE(kSilu, damped(x, splat(-a) * x));
    NYBBLE_CASE(kGelu, gelu(x));
    NYBBLE_CASE(kGeluErf, gelu_erf(x));
    NYBBLE_CASE(kXielu,
                splat(c) * x + hn::IfThenElse(x > splat(0), splat(b) * x * x, splat(a) * (expm1(at_most(x, d)) - x)));
  }
#undef NYBBLE_CASE
}

void apply_with(const FunctionKernels::Traffic& traffic, const Scalar& scalar, const float* x, const float* y,
                float* result, int64_t count) {
  if (y == nullptr) y = x;
  const int64_t whole = count - count % kLanes;
  apply_to_vectors(traffic, scalar, x, y, result, whole);
  if (whole == count) return;
  float rest[2][kLanes] = {};
  std::copy(x + whole, x + count, rest[0]);
  std::copy(y + whole, y + count, rest[1]);
  apply_to_vectors({}, scalar, rest[0], rest[1], rest[0], kLanes);
  std::copy_n(rest[0], count - whole, result + whole);
}

void apply(const Scalar& scalar, const float* x, const float* y, float* result, int64_t count) {
  apply_with({}, scalar, x, y, result, count);
}

constexpr FunctionKernels kKernels{apply, apply_with};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(FunctionKernels);
