// The register tile of every product with a block format. A lane is a row of the panel, and four bytes of a token are
// broadcast, so nothing is ever summed across lanes. A kind of slab may have its own `add_chunk`: the sums are exact
// integers, so they all give the same bits.
#pragma once

#include <utility>

#include "base/arithmetic.h"
#include "devices/cpu/vector/slabs.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// A tile's sums stay in registers, and with 32 of those its totals do too.
inline constexpr int kMostTokens = kIsa == Isa::kAvx512 ? 6 : kIsa == Isa::kAvx2 ? 4 : 3;

/// A quad of a token's chunk, in every lane.
HWY_INLINE Bytes inputs_of(const TokenSlab& x, size_t chunk, int quad) {
  return hn::BitCast(kU8, broadcast_word(x.values + chunk * kChunk + quad * kQuad));
}

template <class Slab, int... v>
HWY_INLINE auto chunk_vectors(const Slab& slab, size_t chunk, std::integer_sequence<int, v...> /*all*/) {
  return std::array{slab.chunk(chunk, v)...};
}

template <Recipe recipe>
HWY_INLINE int start_of(const TokenSlab& x, size_t run) {
  return recipe.zero == 0 ? 0 : x.starts[run];
}

template <int tokens>
HWY_INLINE bool reaches_past(const TokenSlab* x, int most) {
  int room = 0;
  NYBBLE_EACH(t, tokens) room |= most - x[t].whole.reach;
  return room < 0;
}

/// Adds the products of the run that starts at column `first` of a chunk.
template <Recipe recipe, int tokens, class Weights>
HWY_INLINE void add_run_products(const Weights& weights, const TokenSlab* x, size_t chunk, int first,
                                 Ints (&sums)[tokens][kVectors]) {
  NYBBLE_EACH(quad, recipe.run / kQuad) {
    Bytes bytes[kVectors];
    NYBBLE_EACH(v, kVectors) bytes[v] = weights[v].quad(first / kQuad + quad);
    NYBBLE_EACH(t, tokens) {
      const Bytes inputs = inputs_of(x[t], chunk, first / kQuad + quad);
      NYBBLE_EACH(v, kVectors) sums[t][v] = add_products<recipe.is_narrow>(sums[t][v], bytes[v], inputs);
    }
  }
}

/// Adds the products of a chunk to some tokens' totals.
template <Recipe recipe, int tokens, class Slab, class AnyScales, class Totals>
HWY_INLINE void add_chunk(Slab slab, AnyScales& scales, const TokenSlab* x, size_t chunk,
                          Totals (&totals)[tokens][kVectors]) {
  constexpr int kRuns = kChunk / recipe.run;
  if constexpr (recipe.span != kSlab) slab.read_scales(chunk, scales);
  const auto weights = chunk_vectors(slab, chunk, std::make_integer_sequence<int, kVectors>());
  NYBBLE_EACH(run, kRuns) {
    const int first = run * recipe.run;
    Ints sums[tokens][kVectors];
    NYBBLE_EACH(t, tokens)
      NYBBLE_EACH(v, kVectors) sums[t][v] = hn::Set(kI32, start_of<recipe>(x[t], chunk * kRuns + run));
    add_run_products<recipe>(weights, x, chunk, first, sums);
    NYBBLE_EACH(t, tokens)
      NYBBLE_EACH(v, kVectors) totals[t][v] = add_run<recipe>(totals[t][v], sums[t][v], scales, x[t], chunk, first, v);
  }
}

/// Brings a chunk's share of some tokens into the first cache.
template <int tokens>
HWY_INLINE void fetch_tokens(const TokenSlab* x, size_t chunk) {
  constexpr int kShare = tokens * sizeof(TokenSlab) / (kSlab / kChunk);
  constexpr int kLines = ceil_div(kShare, kCacheLine);
  NYBBLE_EACH(line, kLines) prefetch(reinterpret_cast<const std::byte*>(x) + chunk * kShare + line * kCacheLine);
}

/// Brings a tile's results into the first cache, and what the caller will combine with them into the second.
template <int tokens>
HWY_INLINE void fetch_results(const IntegerProduct& product) {
  constexpr int kLines = ceil_div(kVectors * sizeof(Floats), kCacheLine);
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(line, kLines)
      prefetch(reinterpret_cast<const std::byte*>(product.y + t * product.y_stride) + line * kCacheLine);
  if (product.wanted.first == nullptr) return;
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(line, kLines) product.wanted.moved(line * kCacheLine).fetch_at(t);
}

/// Each chunk also fetches `lines` cache lines of what is upcoming, so that memory works while the multipliers do.
template <Recipe recipe, int tokens, class Slab, class AnyScales>
HWY_NOINLINE void multiply_tile(Slab slab, AnyScales& scales, const IntegerProduct& product, int lines) {
  constexpr bool kIsLong = recipe.span == kSlab;
  const TokenSlab* x = product.x;
  const std::byte* upcoming = product.upcoming;
  const size_t chunks = (kIsLong ? kSlab : product.depth) / kChunk;
  if constexpr (!Slab::kIsPacked) fetch_results<tokens>(product);
  std::conditional_t<kIsLong, Ints, Floats> totals[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) {
      if constexpr (kIsLong && requires { slab.start(v); }) {
        totals[t][v] = slab.start(v);
      } else {
        totals[t][v] = hn::Zero(std::conditional_t<kIsLong, decltype(kI32), decltype(kF32)>());
      }
    }
#pragma GCC unroll 1
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    for (int line = 0; line < lines; ++line, upcoming += kCacheLine) fetch(upcoming);
    if constexpr (!Slab::kIsPacked) fetch_tokens<tokens>(x + tokens, chunk);
    add_chunk<recipe>(slab, scales, x, chunk, totals);
  }
  float* y = product.y;
  const int64_t stride = product.y_stride;
  const Earlier earlier(product);
  Floats results[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) results[t][v] = add_totals<recipe>(earlier.at(t, v), totals[t][v], scales, x[t], v);
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) store(results[t][v], y + t * stride + v * kLanes);
}

HWY_INLINE void skip_tokens(IntegerProduct& product, int64_t count) {
  product.x += count;
  product.y += count * product.y_stride;
  product.wanted = product.wanted.moved(count * product.wanted.element_bytes);
  product.tokens -= count;
}

/// The first few tiles share the fetching of `chunk_lines` for each chunk.
template <Recipe recipe, int most, class Slab, class AnyScales>
HWY_INLINE void multiply_tiles(Slab slab, AnyScales& scales, IntegerProduct product, int chunk_lines) {
  const int tile_lines = ceil_div(chunk_lines, HWY_MAX(ceil_div(static_cast<int>(product.tokens), most), 1));
  while (product.tokens > 0) {
    const int tokens = next_tile<most>(product.tokens);
    const int lines = HWY_MIN(tile_lines, chunk_lines);
    with_count<most>(tokens, [&]<int count>() NYBBLE_INLINE {
      // A slab that counts on sums of 16 bits has another form, for the rare tokens that could overflow those.
      if constexpr (requires { slab.most_reach(); }) {
        if (reaches_past<count>(product.x, slab.most_reach()))
          return multiply_tile<recipe, count>(slab.wide(), scales, product, lines);
      }
      multiply_tile<recipe, count>(slab, scales, product, lines);
    });
    skip_tokens(product, tokens);
    product.upcoming += lines * kCacheLine * (product.depth / kChunk);
    chunk_lines -= lines;
  }
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
