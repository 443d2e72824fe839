// Winograd's inner product (1968), which trades a multiplication for two additions:
//
//     a v + b w = (a + w)(b + v) - a b - v w
//
// The last two terms depend on the token alone and on the weights alone, so they are worked out once. Zen has as many
// vector units that only add as ones that multiply. To keep them all busy, three pairs of a group's quads are crossed
// like this and two quads are not: with the group's scale, that is six multiplications in place of nine, and six
// additions. Nothing is rounded, but an input plus a weight has to fit a byte.
#pragma once

#include "devices/cpu/vector/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// Intel's processors add on the units that multiply.
HWY_INLINE bool prefers_crossing() {
#if HWY_ARCH_X86
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

namespace crossing {
inline constexpr int kHighestWeight = 15;
inline constexpr int kHighestInput = INT8_MAX - kHighestWeight;
/// Quads 0, 3 and 6 are each crossed with the next, and the two between those pairs are plain.
inline constexpr int kPeriod = 3;
inline constexpr int kPairs = 3;
/// A sum is its true value plus the weights' term, less this, which is half of the most that term can be.
inline constexpr int kMiddle = kPairs * kQuad * (128 + kHighestWeight) * kHighestWeight / 2;
}  // namespace crossing

template <bool is_wide>
struct CrossedSlab {
  static constexpr bool kIsPacked = false;

  HWY_INLINE Ints start(int v) const { return starts[v]; }
  static constexpr int most_reach() { return (INT16_MAX - crossing::kMiddle) / crossing::kHighestWeight; }
  HWY_INLINE CrossedSlab<true> wide() const { return {quads, starts}; }

  /// The second of each pair has 128 added, since one factor of the instruction is unsigned.
  const Bytes (*quads)[kVectors];
  const Ints* starts;
};

template <Recipe recipe, int tokens, bool is_wide>
HWY_INLINE void add_chunk(CrossedSlab<is_wide> slab, const LongScales& scales, const TokenSlab* x, size_t chunk,
                          Ints (&totals)[tokens][kVectors]) {
  const Bytes(*quads)[kVectors] = slab.quads + chunk * kQuads;
  Ints sums[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) sums[t][v] = hn::Set(kI32, x[t].starts[chunk]);
  NYBBLE_EACH(quad, kQuads) {
    if (quad % crossing::kPeriod == 1) continue;
    const bool is_pair = quad % crossing::kPeriod == 0;
    Bytes weights[2][kVectors];
    NYBBLE_EACH(i, 1 + is_pair)
      NYBBLE_EACH(v, kVectors) weights[i][v] = in_register(quads[quad + i][v]);
    NYBBLE_EACH(t, tokens) {
      const Bytes first = inputs_of(x[t], chunk, quad);
      const Bytes second = inputs_of(x[t], chunk, quad + (is_pair ? 1 : 0));
      NYBBLE_EACH(v, kVectors) {
        sums[t][v] = is_pair ? add_products<false>(sums[t][v], first + weights[1][v], second + weights[0][v])
                             : add_products<false>(sums[t][v], weights[0][v], first);
      }
    }
  }
  // A sum that fits 16 bits is scaled and added by one instruction. The factor's upper half is zero.
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) {
      const Ints factor = scales.factors[chunk][v];
      totals[t][v] = is_wide ? add_scaled<false>(totals[t][v], sums[t][v], factor)
                             : add_pair_products(totals[t][v], sums[t][v], factor);
    }
}

template <Recipe recipe>
HWY_NOINLINE void multiply_crossed(Unpacked<LongScales>& slab, const IntegerProduct& product, int chunk_lines) {
  static_assert(recipe.span == kSlab && recipe.run == kChunk && recipe.zero == 0);
  // The totals start at minus the terms that depend on the weights alone.
  Ints starts[kVectors] = {};
  for (int group = 0; group < kSlab / kChunk; ++group) {
    NYBBLE_EACH(v, kVectors) {
      Ints terms = hn::Set(kI32, -crossing::kMiddle);
      NYBBLE_EACH(pair, crossing::kPairs) {
        const int first = group * kQuads + pair * crossing::kPeriod;
        terms = add_products<false>(terms, slab.quads[first + 1][v] += hn::Set(kU8, 128), slab.quads[first][v]);
      }
      starts[v] -= terms * slab.scales.factors[group][v];
    }
  }
  multiply_tiles<recipe, kMostTokens>(CrossedSlab<false>{slab.quads, starts}, std::as_const(slab.scales), product,
                                      chunk_lines);
}

/// The step between a token's bytes, given its largest magnitude. Its sign points that at -128, so the lower ceiling
/// matters only where the other side comes within an eighth of it.
HWY_INLINE float crossed_step(const float* x, float top) {
  Floats highs = load(x);
  Floats lows = highs;
  for (int i = kLanes; i < kSlab; i += kLanes) {
    highs = hn::Max(highs, load(x + i));
    lows = hn::Min(lows, load(x + i));
  }
  const float above = hn::ReduceMax(kF32, highs);
  const float below = -hn::ReduceMin(kF32, lows);
  const float step = std::max(top / 128, std::min(above, below) / crossing::kHighestInput);
  return above > below ? -step : step;
}

/// Works out the terms that depend on a token alone. Its groups' sums are known.
HWY_INLINE void find_crossed_terms(TokenSlab& slab) {
  // The columns whose inputs are multiplied by those a quad later.
  static constexpr auto kFirsts = [] {
    std::array<int8_t, kChunk> firsts{};
    for (int i = 0; i < kChunk; ++i) firsts[i] = i / kQuad % crossing::kPeriod == 0 ? -1 : 0;
    return firsts;
  }();
  const hn::CappedTag<int8_t, kChunk> bytes;
  const hn::RebindToUnsigned<decltype(bytes)> unsigned_bytes;
  const hn::Repartition<int32_t, decltype(bytes)> words;
  int most = 0;
  for (int group = 0; group < kSlab / kChunk; ++group) {
    auto terms = hn::Set(words, 0);
    auto magnitudes = terms;
    for (size_t i = 0; i < kChunk; i += hn::MaxLanes(bytes)) {
      const int8_t* values = slab.values + group * kChunk + i;
      const auto firsts = hn::LoadU(bytes, values);
      const auto seconds = hn::And(hn::LoadU(bytes, values + kQuad), hn::LoadU(bytes, &kFirsts[i]));
      terms = hn::SumOfMulQuadAccumulate(words, hn::BitCast(unsigned_bytes, firsts) + hn::Set(unsigned_bytes, 128),
                                         seconds, terms);
      magnitudes = hn::SumOfMulQuadAccumulate(words, hn::BitCast(unsigned_bytes, hn::Abs(firsts)), hn::Set(bytes, 1),
                                              magnitudes);
    }
    slab.starts[group] = -crossing::kMiddle - hn::ReduceSum(words, terms);
    // The larger of the sums of the positive inputs and of the negative ones.
    most = std::max(most, (hn::ReduceSum(words, magnitudes) + std::abs(slab.whole.sums[group])) / 2);
  }
  slab.whole.reach = most;
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
