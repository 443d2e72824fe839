// Groups of 16 weights spend a fifth of the multipliers' time on their factors. Where two groups' sums fit 16 bits
// each, they share a lane, and one instruction applies both factors.
#pragma once

#include "devices/cpu/vector/tiles.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// Other instruction sets have narrow sums already, or multiply and add in one step.
constexpr bool is_paired(const Recipe& recipe) {
  return kIsa == Isa::kAvx512 && recipe.span == kSlab && recipe.group == kChunk / 2;
}

struct PairedSlab {
  static constexpr bool kIsPacked = false;

  HWY_INLINE int most_reach() const { return most; }
  HWY_INLINE UnpackedSlab wide() const { return {quads}; }

  const Bytes (*quads)[kVectors];
  const Ints (*factors)[kVectors];  ///< For each chunk, the first group's in the upper half.
  int most;
};

template <Recipe recipe, int tokens>
HWY_INLINE void add_chunk(PairedSlab slab, const LongScales& /*scales*/, const TokenSlab* x, size_t chunk,
                          Ints (&totals)[tokens][kVectors]) {
  // With this added, a negative sum in the lower half borrows nothing from the upper.
  const Ints sign = hn::Set(kI32, 0x8000);
  const auto weights = chunk_vectors(slab.wide(), chunk, std::make_integer_sequence<int, kVectors>());
  Ints sums[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) sums[t][v] = hn::Set(kI32, start_of<recipe>(x[t], 2 * chunk));
  add_run_products<recipe>(weights, x, chunk, 0, sums);
  NYBBLE_EACH(t, tokens) {
    const Ints start = hn::Set(kI32, start_of<recipe>(x[t], 2 * chunk + 1)) + sign;
    NYBBLE_EACH(v, kVectors) sums[t][v] = hn::ShiftLeft<16>(sums[t][v]) + start;
  }
  add_run_products<recipe>(weights, x, chunk, recipe.run, sums);
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors)
      totals[t][v] = add_pair_products(totals[t][v], hn::Xor(sums[t][v], sign), slab.factors[chunk][v]);
}

template <Recipe recipe>
HWY_INLINE void multiply_paired(const Unpacked<LongScales>& slab, const IntegerProduct& product, int chunk_lines) {
  Ints factors[kSlab / kChunk][kVectors];
  NYBBLE_EACH(chunk, kSlab / kChunk)
    NYBBLE_EACH(v, kVectors)
      factors[chunk][v] = pair_of(slab.scales.factors[2 * chunk + 1][v], slab.scales.factors[2 * chunk][v]);
  multiply_tiles<recipe, kMostTokens>(PairedSlab{slab.quads, factors, INT16_MAX / slab.largest}, slab.scales, product,
                                      chunk_lines);
}

/// The largest sum of the magnitudes of a group's inputs.
HWY_INLINE int paired_reach(const int8_t* values) {
  const hn::Repartition<uint64_t, decltype(kU8)> eights;
  auto most = hn::Zero(eights);
  for (size_t i = 0; i < kSlab; i += hn::MaxLanes(kI8)) {
    const auto sums = hn::SumsOf8(hn::BitCast(kU8, hn::Abs(hn::LoadU(kI8, values + i))));
    most = hn::Max(most, sums + hn::Reverse2(eights, sums));
  }
  return static_cast<int>(hn::ReduceMax(eights, most));
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
