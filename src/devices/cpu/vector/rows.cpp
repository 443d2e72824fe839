#include "devices/cpu/vector/rows.h"

#include <cmath>
#include <limits>

#include "base/half.h"
#include "devices/cpu/vector/partial.h"
#include "formats/block.h"
#include "formats/formats.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

template <Type type>
void widen_as(const std::byte* from, float* to, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) store(load_as<type>(from + 2 * i), to + i);
  for (; i < count; ++i) {
    const uint16_t bits = reinterpret_cast<const uint16_t*>(from)[i];
    to[i] = type == Type::F16 ? half_to_float(bits) : bfloat_to_float(bits);
  }
}

void widen(Type type, const std::byte* from, float* to, int64_t count) {
  (type == Type::F16 ? widen_as<Type::F16> : widen_as<Type::BF16>)(from, to, count);
}

template <class F>
HWY_INLINE void decode_as(const std::byte* from, float* to, int64_t count) {
  const hn::Rebind<uint8_t, decltype(kI32)> bytes;
  for (const float* end = to + count; to != end; from += F::kBytes, to += F::kWeights) {
    const auto block = formats::Block<F>::unpack(from);
    const Floats step = from_halves(hn::Set(hn::Rebind<uint16_t, decltype(kF32)>(), block.scales[0]));
    NYBBLE_EACH(v, F::kWeights / kLanes) {
      const Ints values = hn::PromoteTo(kI32, hn::LoadU(bytes, &block.codes[v * kLanes])) - hn::Set(kI32, F::kZero);
      store(hn::MulAdd(hn::ConvertTo(kF32, values), step, splat(0)), to + v * kLanes);
    }
  }
}

/// The format's own definition, which the compiler vectorizes once it is inlined.
template <class F>
HWY_FLATTEN void decode_plainly(const std::byte* from, float* to, int64_t count) {
  for (const float* end = to + count; to != end; from += F::kBytes, to += F::kWeights)
    formats::Block<F>::unpack(from).decode(to);
}

HWY_FLATTEN bool decode(Type type, const std::byte* from, float* to, int64_t count) {
  if (type == Type::Q8_0) decode_as<formats::Q8_0>(from, to, count);
  if (type == Type::Q4_0) decode_as<formats::Q4_0>(from, to, count);
  if (type == Type::Q4_K) decode_plainly<formats::Q4_K>(from, to, count);
  return type == Type::Q8_0 || type == Type::Q4_0 || type == Type::Q4_K;
}

template <class Half, uint16_t (*round)(float)>
void narrow_as(const float* from, std::byte* to, int64_t count) {
  const hn::Rebind<Half, decltype(kF32)> halves;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    hn::StoreU(hn::DemoteTo(halves, load(from + i)), halves, reinterpret_cast<Half*>(to) + i);
  for (; i < count; ++i) reinterpret_cast<uint16_t*>(to)[i] = round(from[i]);
}

void narrow(Type type, const float* from, std::byte* to, int64_t count) {
  if (type == Type::F16) return narrow_as<hwy::float16_t, float_to_half>(from, to, count);
  narrow_as<hwy::bfloat16_t, float_to_bfloat>(from, to, count);
}

void narrow_streamed(Type type, const float* from, std::byte* to, int64_t count) {
  constexpr hn::ScalableTag<uint16_t> kBits;
  constexpr int64_t kLine = 32;
  const int64_t head = HWY_MIN((-reinterpret_cast<intptr_t>(to) / 2) & (kLine - 1), count);
  const int64_t end = count - (count - head) % kLine;
  const auto to_halves = [](Floats values) NYBBLE_INLINE {
    return hn::BitCast(hn::Half<decltype(kBits)>(), hn::DemoteTo(hn::Rebind<hwy::float16_t, decltype(kF32)>(), values));
  };
  narrow(type, from, to, head);
  for (int64_t i = head; i < end; i += 2 * kLanes) {
    const Floats low = load(from + i);
    const Floats high = load(from + i + kLanes);
    const auto bits = type == Type::F16
                          ? hn::Combine(kBits, to_halves(high), to_halves(low))
                          : hn::BitCast(kBits, hn::OrderedDemote2To(hn::ScalableTag<hwy::bfloat16_t>(), low, high));
    hn::Stream(bits, kBits, reinterpret_cast<uint16_t*>(to) + i);
  }
  narrow(type, from + end, to + 2 * end, count - end);
}

/// The sum of `term(x[i], y[i])`. Pieces are summed in floats and the pieces in a double, so long rows stay accurate.
template <class Term>
HWY_INLINE double sum_of(const float* x, const float* y, int64_t count, const Term& term) {
  constexpr int64_t kPiece = 4096;
  double total = 0;
  for (int64_t i = 0; i < count;) {
    const int64_t end = HWY_MIN(count, i + kPiece);
    Floats sums[4] = {splat(0), splat(0), splat(0), splat(0)};
    for (; i + 4 * kLanes <= end; i += 4 * kLanes) {
      NYBBLE_EACH(v, 4) sums[v] += term(load(x + i + v * kLanes), load(y + i + v * kLanes));
    }
    for (; i < end; i += kLanes) {
      const size_t left = HWY_MIN(end - i, kLanes);
      const Floats terms = term(hn::LoadN(kF32, x + i, left), hn::LoadN(kF32, y + i, left));
      sums[0] += hn::IfThenElseZero(hn::FirstN(kF32, left), terms);
    }
    total += hn::ReduceSum(kF32, (sums[0] + sums[1]) + (sums[2] + sums[3]));
  }
  return total;
}

float sum(const float* x, int64_t count) {
  return static_cast<float>(sum_of(x, x, count, [](Floats a, Floats /*same*/) NYBBLE_INLINE { return a; }));
}

float dot(const float* x, const float* y, int64_t count) {
  return static_cast<float>(sum_of(x, y, count, [](Floats a, Floats b) NYBBLE_INLINE { return a * b; }));
}

float maximum(const float* x, int64_t count) {
  Floats tops = splat(-std::numeric_limits<float>::infinity());
  int64_t i = 0;
  for (; i + 2 * kLanes <= count; i += 2 * kLanes) tops = hn::Max(tops, hn::Max(load(x + i), load(x + i + kLanes)));
  float top = hn::ReduceMax(kF32, tops);
  for (; i < count; ++i) top = HWY_MAX(top, x[i]);
  return top;
}

// The compiler vectorizes plain loops such as this one.

void add_scaled(const float* x, float factor, float* y, int64_t count) {
  for (int64_t i = 0; i < count; ++i) y[i] += factor * x[i];
}

void normalize(const RowKernels::Normalization& how, const float* x, float* y, int64_t count) {
  const auto [centered, epsilon, gain, bias, streams] = how;
  const float mean = centered ? sum(x, count) / static_cast<float>(count) : 0;
  const double squares = sum_of(
      x, x, count, [mean](Floats a, Floats /*same*/) NYBBLE_INLINE { return (a - splat(mean)) * (a - splat(mean)); });
  const auto factor = static_cast<float>(1 / std::sqrt(squares / static_cast<double>(count) + epsilon));
  for_each_vector(count, [=, gain = gain, bias = bias, streams = streams](int64_t i, auto lanes) NYBBLE_INLINE {
    prefetch_next_row(x + i, count);
    Floats values = (lanes.load(x + i) - splat(mean)) * splat(factor);
    if (gain != nullptr) values *= lanes.load(gain + i);
    if (bias != nullptr) values += lanes.load(bias + i);
    streams ? hn::Stream(values, kF32, y + i) : lanes.store(values, y + i);
  });
}

template <int stride>
HWY_INLINE void turn(float* head, int64_t partner, const float* HWY_RESTRICT cos, const float* HWY_RESTRICT sin,
                     int64_t pairs) {
  for (int64_t i = 0; i < pairs; ++i) {
    const float a = head[i * stride];
    const float b = head[i * stride + partner];
    head[i * stride] = a * cos[i] - b * sin[i];
    head[i * stride + partner] = a * sin[i] + b * cos[i];
  }
}

void rotate(float* head, const float* cos, const float* sin, int64_t pairs, bool halves) {
  halves ? turn<1>(head, pairs, cos, sin, pairs) : turn<2>(head, 1, cos, sin, pairs);
}

constexpr RowKernels kKernels{widen, narrow, narrow_streamed, decode, sum, dot, maximum, add_scaled, normalize, rotate};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(RowKernels);
