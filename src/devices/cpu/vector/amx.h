// Products of an unpacked slab on Intel's tile registers. One instruction multiplies 16 tokens by the 16 rows of a
// vector, exactly, and the vector units finish as they do for any other product. Tiles only reach those through memory,
// so each round of sums is finished while the next is under way.
#pragma once

#include <utility>

#include "devices/cpu/vector/slabs.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE::amx {

inline constexpr int kTileRows = 16;
inline constexpr int kTileBytes = 64;
/// A product takes as many multiples of this as it has tokens for, and leaves the rest.
inline constexpr int kTokens = 2 * kTileRows;

/// While this lives, tiles 0 to 3 hold sums, 4 and 5 so many columns of tokens, and 6 and 7 as many of weights.
class Tiles {
 public:
  HWY_INLINE explicit Tiles(int columns) {
    struct alignas(64) {
      uint8_t palette[16] = {1};
      uint16_t bytes[16] = {};
      uint8_t rows[16] = {};
    } shapes;
    for (int tile = 0; tile < 8; ++tile) {
      shapes.bytes[tile] = tile / 2 == 2 ? columns : kTileBytes;
      shapes.rows[tile] = tile / 2 == 3 ? columns / kQuad : kTileRows;
    }
    asm volatile("ldtilecfg %0" : : "m"(shapes));
  }
  HWY_INLINE ~Tiles() { asm volatile("tilerelease"); }
  Tiles(const Tiles&) = delete;
  Tiles& operator=(const Tiles&) = delete;

  // GCC 12's intrinsics do not tell the compiler that they touch memory.
  template <int tile>
  static HWY_INLINE void clear() {
    asm volatile("tilezero %%tmm%c0" : : "i"(tile));
  }
  template <int tile>
  static HWY_INLINE void load(const void* from, int64_t stride) {
    asm volatile("tileloadd (%1,%2), %%tmm%c0" : : "i"(tile), "r"(from), "r"(stride) : "memory");
  }
  template <int tile>
  static HWY_INLINE void store(Ints* to) {
    asm volatile("tilestored %%tmm%c0, (%1,%2)" : : "i"(tile), "r"(to), "r"(int64_t{kTileBytes}) : "memory");
  }
  template <int sums, int tokens, int weights, bool is_signed = true>
  static HWY_INLINE void multiply() {
    if constexpr (is_signed) {
      asm volatile("tdpbssd %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(tokens), "i"(weights));
    } else {
      asm volatile("tdpbsud %%tmm%c2, %%tmm%c1, %%tmm%c0" : : "i"(sums), "i"(tokens), "i"(weights));
    }
  }
};

/// Fetches, a line at a time, the upcoming weights and the tokens of later rounds.
struct Fetcher {
  const std::byte* weights;
  const std::byte* end;
  const std::byte* tokens;

  /// For each token and vector.
  HWY_INLINE void step() {
    if (weights < end) fetch(std::exchange(weights, weights + kCacheLine));
    NYBBLE_EACH(line, int{sizeof(TokenSlab)} / kCacheLine / kVectors)
      prefetch(std::exchange(tokens, tokens + kCacheLine));
  }
};

/// Multiplies each weight by its group's factor, and splits that into a low byte and a high one. Two products then
/// cover the slab with no stop between groups.
template <Recipe recipe>
HWY_INLINE void fold_factors(const Unpacked<LongScales>& slab, int v, Bytes (&halves)[2][kSlab / kQuad]) {
  for (int group = 0; group < kSlab / recipe.group; ++group) {
    const auto factor = hn::BitCast(kI16, pair_of(slab.scales.factors[group][v], slab.scales.factors[group][v]));
    const auto start = factor * hn::Set(kI16, static_cast<int16_t>(-slab.zero));
    NYBBLE_EACH(i, recipe.group / kQuad) {
      const int quad = group * (recipe.group / kQuad) + i;
      const auto times = [&](auto spread_factor) NYBBLE_INLINE {
        return hn::BitCast(
            kU8, hn::SatWidenMulPairwiseAdd(kI16, slab.quads[quad][v], hn::BitCast(kI8, spread_factor)) + start);
      };
      const Bytes even = times(hn::And(factor, hn::Set(kI16, 0xff)));
      const Bytes odd = times(hn::ShiftLeft<8>(factor));
      halves[0][quad] = hn::InterleaveEven(kU8, even, odd);
      halves[1][quad] = hn::InterleaveOdd(kU8, even, odd);
    }
  }
}

/// A round is 32 tokens and one vector.
template <Recipe recipe>
HWY_NOINLINE void multiply(const Unpacked<LongScales>& slab, const IntegerProduct product, Fetcher fetcher) {
  constexpr int kSteps = kSlab / kTileBytes;
  Bytes halves[kVectors][2][kSlab / kQuad];
  for (int v = 0; v < kVectors; ++v) fold_factors<recipe>(slab, v, halves[v]);
  const Earlier earlier(product);
  const Tiles tiles(kTileBytes);
  Ints sums[2][kTokens];
  const int64_t rounds = product.tokens / kTokens * kVectors;
  for (int64_t round = 0; round <= rounds; ++round) {
    const TokenSlab* x = product.x + round / kVectors * kTokens;
    Tiles::clear<0>(), Tiles::clear<1>(), Tiles::clear<2>(), Tiles::clear<3>();
#pragma GCC unroll 1
    for (int step = 0; step < kSteps; ++step) {
      if (round < rounds) {
        Tiles::load<4>(x->values + step * kTileBytes, sizeof *x);
        Tiles::load<6>(&halves[round % kVectors][0][step * kTileRows], kTileBytes);
        Tiles::multiply<0, 4, 6, false>();
        Tiles::load<7>(&halves[round % kVectors][1][step * kTileRows], kTileBytes);
        Tiles::multiply<1, 4, 7>();
        Tiles::load<5>(x[kTileRows].values + step * kTileBytes, sizeof *x);
        Tiles::multiply<2, 5, 6, false>();
        Tiles::multiply<3, 5, 7>();
      }
      if (round == 0) continue;
      const int v = static_cast<int>((round - 1) % kVectors);
      NYBBLE_EACH(i, kTokens / kSteps) {
        const int t = step * (kTokens / kSteps) + i;
        const int64_t token = (round - 1) / kVectors * kTokens + t;
        float* y = product.y + token * product.y_stride + v * kLanes;
        const Ints totals = sums[0][t] + hn::ShiftLeft<8>(sums[1][t]);
        store(add_totals<recipe>(earlier.at(token, v), totals, slab.scales, product.x[token], v), y);
        fetcher.step();
      }
    }
    Tiles::store<0>(sums[0]), Tiles::store<1>(sums[1]);
    Tiles::store<2>(sums[0] + kTileRows), Tiles::store<3>(sums[1] + kTileRows);
  }
}

/// The sums of one run, in tiles of their own if it is `odd`.
template <int odd>
HWY_INLINE void sum_run(const int8_t* values, const Bytes* weights, Ints* sums) {
  Tiles::clear<odd>();
  Tiles::load<4 + odd>(values, sizeof(TokenSlab));
  Tiles::load<6 + odd>(weights, kTileBytes);
  Tiles::multiply<odd, 4 + odd, 6 + odd>();
  Tiles::store<odd>(sums);
}

/// With short blocks every run goes through memory. A round is 16 tokens and one vector.
template <Recipe recipe>
HWY_NOINLINE void multiply(const Unpacked<ShortScales>& slab, const IntegerProduct product, Fetcher fetcher) {
  Bytes values[kVectors][kSlab / kQuad];
  for (int quad = 0; quad < product.depth / kQuad; ++quad)
    NYBBLE_EACH(v, kVectors) values[v][quad] = slab.quads[quad][v] - hn::Set(kU8, static_cast<uint8_t>(slab.zero));
  const Earlier earlier(product);
  const Tiles tiles(recipe.run);
  Ints sums[kSlab / recipe.run][kTileRows];
  const int64_t rounds = product.tokens / kTokens * (kTokens / kTileRows) * kVectors;
  for (int64_t round = 0; round <= rounds; ++round) {
    const int v = static_cast<int>((round + kVectors - 1) % kVectors);
    const int64_t first = (round - 1) / kVectors * kTileRows;
    Floats totals[kTileRows] = {};
#pragma GCC unroll 1
    for (int run = 0; run < product.depth / recipe.run; ++run) {
      const int column = run * recipe.run;
      if (round > 0) {
        NYBBLE_EACH(t, kTileRows)
          totals[t] = add_run<recipe>(totals[t], sums[run][t], slab.scales, product.x[first + t], column / kChunk,
                                      column % kChunk, v);
      }
      if (round == rounds) continue;
      const int8_t* x = product.x[round / kVectors * kTileRows].values + column;
      const Bytes* weights = &values[round % kVectors][column / kQuad];
      run % 2 == 0 ? sum_run<0>(x, weights, sums[run]) : sum_run<1>(x, weights, sums[run]);
    }
    if (round == 0) continue;
    NYBBLE_EACH(t, kTileRows) {
      float* y = product.y + (first + t) * product.y_stride + v * kLanes;
      store(add_totals<recipe>(earlier.at(first + t, v), totals[t], slab.scales, product.x[first + t], v), y);
      fetcher.step();
    }
  }
}

}  // namespace nybble::cpu::HWY_NAMESPACE::amx
HWY_AFTER_NAMESPACE();
