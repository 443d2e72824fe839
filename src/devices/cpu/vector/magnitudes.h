// AVX2's products of many tokens with large values. It multiplies unsigned bytes by signed ones, so the weights' signs
// move over to the inputs. Negating those would take a multiplier's turn, so their bits are flipped instead, which
// gives one less; the sums start higher to make up for that.
#pragma once

#include "devices/cpu/vector/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

struct MagnitudeSlab {
  static constexpr bool kIsPacked = false;

  HWY_INLINE Ints start(int v) const { return starts[0][v]; }

  /// Adds the products of some quads of a chunk, times `factors`.
  template <int count, int tokens>
  HWY_INLINE void add_quads(const TokenSlab* x, size_t chunk, int first, const Ints* factors,
                            Ints (&sums)[tokens][kVectors]) const {
    NYBBLE_EACH(i, count) {
      const size_t quad = chunk * kQuads + first + i;
      Bytes weights[2][kVectors];
      NYBBLE_EACH(v, kVectors) {
        weights[0][v] = in_register(magnitudes[quad][v]);
        weights[1][v] = in_register(signs[quad][v]);
      }
      NYBBLE_EACH(t, tokens) {
        const Bytes inputs = inputs_of(x[t], chunk, first + i);
        NYBBLE_EACH(v, kVectors) {
          const auto pairs =
              hn::SatWidenMulPairwiseAdd(kI16, weights[0][v], hn::BitCast(kI8, hn::Xor(inputs, weights[1][v])));
          sums[t][v] = in_register(add_pair_products(sums[t][v], hn::BitCast(kI32, pairs), factors[v]));
        }
      }
    }
  }

  const Bytes (*magnitudes)[kVectors];
  const Bytes (*signs)[kVectors];
  const Ints (*starts)[kVectors];  ///< For each span.
};

/// The instruction that widens the products also applies the groups' factors.
template <Recipe recipe, int tokens>
HWY_INLINE void add_chunk(MagnitudeSlab slab, const LongScales& scales, const TokenSlab* x, size_t chunk,
                          Ints (&totals)[tokens][kVectors]) {
  constexpr int kGroups = kChunk / recipe.group;
  NYBBLE_EACH(group, kGroups)
    slab.add_quads<kQuads / kGroups>(x, chunk, group * kQuads / kGroups, scales.factors[chunk * kGroups + group],
                                     totals);
}

template <int tokens>
HWY_INLINE void sum_chunk(MagnitudeSlab slab, const TokenSlab* x, size_t chunk, Ints (&sums)[tokens][kVectors]) {
  Ints ones[kVectors];
  NYBBLE_EACH(v, kVectors) ones[v] = as_factor<true>(hn::Set(kI32, 1));
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) sums[t][v] = slab.starts[chunk][v];
  slab.add_quads<kQuads>(x, chunk, 0, ones, sums);
}

template <Recipe recipe, int tokens>
HWY_INLINE void add_chunk(MagnitudeSlab slab, const ShortScales& scales, const TokenSlab* x, size_t chunk,
                          Floats (&totals)[tokens][kVectors]) {
  static_assert(recipe.run == kChunk);
  Ints sums[tokens][kVectors];
  sum_chunk(slab, x, chunk, sums);
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) totals[t][v] = add_run<recipe>(totals[t][v], sums[t][v], scales, x[t], chunk, 0, v);
}

template <Recipe recipe>
HWY_NOINLINE void multiply_magnitudes(Unpacked<Scales<recipe>>& slab, const IntegerProduct& product, int chunk_lines) {
  Bytes signs[kSlab / kQuad][kVectors];
  Ints starts[kSlab / recipe.span][kVectors] = {};
  for (int quad = 0; quad < product.depth / kQuad; ++quad) {
    NYBBLE_EACH(v, kVectors) {
      const auto values = hn::BitCast(kI8, slab.quads[quad][v]);
      signs[quad][v] = hn::BitCast(kU8, hn::BroadcastSignBit(values));
      slab.quads[quad][v] = hn::BitCast(kU8, hn::Abs(values));
    }
  }
  // What a token of zeros gives is the error for every token.
  static constexpr TokenSlab kZeros{};
  const MagnitudeSlab split{slab.quads, signs, starts};
  if constexpr (recipe.span == kSlab) {
    for (int group = 0; group < kSlab / recipe.group; ++group)
      NYBBLE_EACH(v, kVectors) slab.scales.factors[group][v] = as_factor<true>(slab.scales.factors[group][v]);
    Ints errors[1][kVectors] = {};
#pragma GCC unroll 1
    for (size_t chunk = 0; chunk < kSlab / kChunk; ++chunk)
      add_chunk<recipe>(split, std::as_const(slab.scales), &kZeros, chunk, errors);
    NYBBLE_EACH(v, kVectors) starts[0][v] = hn::Neg(errors[0][v]);
  } else {
    for (int chunk = 0; chunk < product.depth / kChunk; ++chunk) {
      Ints errors[1][kVectors];
      sum_chunk(split, &kZeros, chunk, errors);
      NYBBLE_EACH(v, kVectors) starts[chunk][v] = hn::Neg(errors[0][v]);
    }
  }
  multiply_tiles<recipe, kMostTokens>(split, std::as_const(slab.scales), product, chunk_lines);
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
