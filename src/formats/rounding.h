// The quick quantizer of cache writes and casts: one scale from a block's extremes, then the nearest codes. It gives
// the blocks that ggml's set_rows and cpy give. Everything is constexpr, so CUDA kernels can call it too (with
// --expt-relaxed-constexpr), and no result depends on whether the compiler fuses a product with a sum.
#pragma once

#include <limits>
#include <tuple>
#include <utility>

#include "formats/dispatch.h"
#include "formats/integer_formats.h"
#include "formats/table_formats.h"

namespace nybble::formats {

/// The formats that `round_block` writes. Each has blocks of 32.
using Rounded = std::tuple<Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL>;

/// What a block's scale is made from.
struct Extremes {
  float lowest;
  float highest;
  float farthest;  ///< The first of the weights that lie farthest from zero.
};

/// One block's scale and offset, and the code of each of its weights. Threads that share a block use this directly.
template <class F>
class Rounder {
 public:
  constexpr explicit Rounder(const Extremes& extremes)
      : scale_(scale_for(extremes)),
        offset_(kHasMin<F> ? extremes.lowest : 0),
        inverse_(scale_ == 0 ? 0 : 1 / scale_) {}

  constexpr float scale() const { return scale_; }
  constexpr float offset() const { return offset_; }

  constexpr uint32_t code(float weight) const {
    const float steps = (weight - offset_) * inverse_;
    if constexpr (F::kFamily == Family::kTable) {
      return [&]<int... below>(std::integer_sequence<int, below...>) {
        return (static_cast<uint32_t>(2 * steps >= kValue<below> + kValue<below + 1>) + ...);
      }(std::make_integer_sequence<int, kLastCode>{});
    } else {
      // NaN becomes the lowest code. The block's scale is what carries it on.
      const float held = steps > kValue<0> ? (steps < kValue<kLastCode> ? steps : kValue<kLastCode>) : kValue<0>;
      if constexpr (!kSymmetric) return static_cast<int>(held + (F::kZero + 0.5F));
      const int halves = static_cast<int>(2 * held);
      return F::kZero + (halves + (halves < 0 ? -1 : 1)) / 2;
    }
  }

 private:
  static constexpr int kLastCode = (1 << field_width<F>(Field::kCode)) - 1;
  template <int code>
  static constexpr float kValue = value<F>(code);
  // Bytes leave -128 unused, and round their ties away from zero.
  static constexpr bool kSymmetric = kLastCode == 255;

  static constexpr float scale_for(const Extremes& extremes) {
    if constexpr (kHasMin<F>)
      return (extremes.highest - extremes.lowest) / kValue<kLastCode>;
    else if constexpr (kSymmetric)
      return (extremes.farthest < 0 ? -extremes.farthest : extremes.farthest) / kValue<kLastCode>;
    else
      return extremes.farthest / kValue<0>;
  }

  float scale_;
  float offset_;
  float inverse_;
};

/// A weight that is NaN becomes the farthest, and the lowest or the highest, so that its block decodes to NaN.
constexpr Extremes extremes_of(const float* weights, int count) {
  // This turns floats' bits into integers of the same order, and back. Those have no NaN, so the loop vectorizes.
  const auto ordered = [](int32_t bits) { return bits ^ (bits >> 31 & 0x7fffffff); };
  int32_t lowest = std::numeric_limits<int32_t>::max();
  int32_t highest = std::numeric_limits<int32_t>::min();
  for (int i = 0; i < count; ++i) {
    const int32_t weight = ordered(std::bit_cast<int32_t>(weights[i]));
    lowest = weight < lowest ? weight : lowest;
    highest = weight > highest ? weight : highest;
  }
  const auto as_float = [&](int32_t weight) { return std::bit_cast<float>(ordered(weight)); };
  Extremes extremes{as_float(lowest), as_float(highest), as_float(~lowest > highest ? lowest : highest)};
  for (int i = count - 1; ~lowest == highest && i >= 0; --i) {
    if (weights[i] == extremes.lowest || weights[i] == extremes.highest) extremes.farthest = weights[i];
  }
  return extremes;
}

/// The scale that a table format stores: the least-squares one for its codes, with large weights counting most.
template <class F>
constexpr float refitted_scale(const float* weights, const uint32_t* codes) {
  constexpr Table kTable = F::kTable;
  double correlation = 0;
  double energy = 0;
  for (int i = 0; i < F::kWeights; ++i) {
    const double weight = weights[i];
    const double product = weight * kTable[codes[i]];
    correlation += product * weight * weight;
    energy += product * product;
  }
  return energy == 0 ? 0 : static_cast<float>(correlation / energy);
}

template <class F, int index>
constexpr void write_code(uint8_t* block, uint32_t code) {
  constexpr Bits kBits = F::code_bits(index);
  kBits.write(block, code);
}

/// Rounds 32 weights to the F::kBytes of one block, which may have any alignment.
template <class F>
constexpr void round_block(const float* weights, uint8_t* block) {
  const Rounder<F> rounder(extremes_of(weights, F::kWeights));
  std::array<uint32_t, F::kWeights> codes{};
  for (int i = 0; i < F::kWeights; ++i) codes[i] = rounder.code(weights[i]);
  float scale = rounder.scale();
  if constexpr (F::kFamily == Family::kTable) scale = refitted_scale<F>(weights, codes.data());

  std::array<uint8_t, F::kBytes> bytes{};
  F::scale_bits(0).write(bytes.data(), float_to_half(scale));
  F::min_scale_bits(0).write(bytes.data(), float_to_half(rounder.offset()));
  [&]<int... i>(std::integer_sequence<int, i...>) {
    (write_code<F, i>(bytes.data(), codes[i]), ...);
  }(std::make_integer_sequence<int, F::kWeights>{});
  for (int i = 0; i < F::kBytes; ++i) block[i] = bytes[i];
}

/// `round_block` over `count` weights on the host. Returns false, and writes nothing, unless `type` is among Rounded.
bool round_blocks(Type type, const float* weights, int64_t count, std::byte* blocks);

}  // namespace nybble::formats
