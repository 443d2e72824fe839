// Products with block formats. A lane is a row of the panel, and four bytes of a token are broadcast, so nothing is
// ever summed across lanes. A few tokens multiply the codes as they stream past. Many first unpack the slab to bytes,
// and from there on only the Recipe tells formats apart. Both ways are `multiply_tile`, so they give the same bits.
#include "devices/cpu/vector/integers.h"

#include "base/arithmetic.h"
#include "devices/cpu/vector/slabs.h"
#include "formats/formats.h"
#if HWY_TARGET == HWY_AVX3_DL
#include "devices/cpu/vector/amx.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// A tile's sums stay in registers, and with 32 of those its totals do too.
constexpr int kMostTokens = kIsa == Isa::kAvx512 ? 6 : kIsa == Isa::kAvx2 ? 4 : 3;

// Up to so many, taking the codes apart again for each tile costs less than memory standing idle during an unpacking.
constexpr int kFewTokens = 16;

/// The sums of the run that starts at column `first` of a chunk.
template <Recipe recipe, int tokens, class Weights>
HWY_INLINE void sum_run(const Weights& weights, const TokenSlab* x, size_t chunk, int first,
                        Ints (&sums)[tokens][kVectors]) {
  const size_t run = chunk * (kChunk / recipe.run) + first / recipe.run;
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) sums[t][v] = hn::Set(kI32, recipe.zero == 0 ? 0 : x[t].starts[run]);
  NYBBLE_EACH(quad, recipe.run / kQuad) {
    Bytes bytes[kVectors];
    NYBBLE_EACH(v, kVectors) bytes[v] = weights[v].quad(first / kQuad + quad);
    NYBBLE_EACH(t, tokens) {
      const Bytes inputs = hn::BitCast(kU8, broadcast_word(x[t].values + chunk * kChunk + first + quad * kQuad));
      NYBBLE_EACH(v, kVectors) sums[t][v] = add_products<recipe.is_narrow>(sums[t][v], bytes[v], inputs);
    }
  }
}

/// Brings a chunk's share of some tokens into the first cache.
template <int tokens>
HWY_INLINE void fetch_tokens(const TokenSlab* x, size_t chunk) {
  constexpr int kShare = tokens * sizeof(TokenSlab) / (kSlab / kChunk);
  constexpr int kLines = ceil_div(kShare, kCacheLine);
  NYBBLE_EACH(line, kLines) prefetch(reinterpret_cast<const std::byte*>(x) + chunk * kShare + line * kCacheLine);
}

template <class Slab, int... v>
HWY_INLINE auto chunk_vectors(const Slab& slab, size_t chunk, std::integer_sequence<int, v...> /*all*/) {
  return std::array{slab.chunk(chunk, v)...};
}

/// Each chunk also fetches `lines` cache lines of what is upcoming, so that memory works while the multipliers do.
template <Recipe recipe, int tokens, class Slab, class AnyScales>
HWY_NOINLINE void multiply_tile(Slab slab, AnyScales& scales, const IntegerProduct& product, int lines) {
  constexpr bool kIsLong = recipe.span == kSlab;
  const TokenSlab* x = product.x;
  const std::byte* upcoming = product.upcoming;
  const size_t chunks = (kIsLong ? kSlab : product.depth) / kChunk;
  std::conditional_t<kIsLong, Ints, Floats> totals[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) totals[t][v] = hn::Zero(std::conditional_t<kIsLong, decltype(kI32), decltype(kF32)>());
#pragma GCC unroll 1
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    for (int line = 0; line < lines; ++line, upcoming += kCacheLine) fetch(upcoming);
    if constexpr (std::is_same_v<Slab, UnpackedSlab>) fetch_tokens<tokens>(x + tokens, chunk);
    if constexpr (!kIsLong) slab.read_scales(chunk, scales);
    const auto weights = chunk_vectors(slab, chunk, std::make_integer_sequence<int, kVectors>());
    NYBBLE_EACH(run, kChunk / recipe.run) {
      Ints sums[tokens][kVectors];
      sum_run<recipe>(weights, x, chunk, run * recipe.run, sums);
      NYBBLE_EACH(t, tokens)
        NYBBLE_EACH(v, kVectors)
          totals[t][v] = add_run<recipe>(totals[t][v], sums[t][v], scales, x[t], chunk, run * recipe.run, v);
    }
  }
  float* y = product.y;
  const int64_t stride = product.y_stride;
  Floats results[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors)
      results[t][v] = add_totals<recipe>(load(y + t * stride + v * kLanes), totals[t][v], scales, x[t], v);
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) store(results[t][v], y + t * stride + v * kLanes);
}

HWY_INLINE void skip_tokens(IntegerProduct& product, int64_t count) {
  product.x += count;
  product.y += count * product.y_stride;
  product.tokens -= count;
}

/// The first few tiles share the fetching of `chunk_lines` for each chunk.
template <Recipe recipe, int most, class Slab, class AnyScales>
HWY_INLINE void multiply_tiles(Slab slab, AnyScales& scales, IntegerProduct product, int chunk_lines) {
  const int tile_lines = ceil_div(chunk_lines, HWY_MAX(ceil_div(static_cast<int>(product.tokens), most), 1));
  while (product.tokens > 0) {
    const int tokens = next_tile<most>(product.tokens);
    const int lines = HWY_MIN(tile_lines, chunk_lines);
    with_count<most>(tokens,
                     [&]<int count>() NYBBLE_INLINE { multiply_tile<recipe, count>(slab, scales, product, lines); });
    skip_tokens(product, tokens);
    product.upcoming += lines * kCacheLine * (product.depth / kChunk);
    chunk_lines -= lines;
  }
}

template <Recipe recipe>
HWY_NOINLINE void multiply_unpacked(const Unpacked<Scales<recipe>>& slab, IntegerProduct product, int chunk_lines) {
#if HWY_TARGET == HWY_AVX3_DL
  if (product.has_amx && product.tokens >= amx::kTokens) {
    const std::byte* end = product.upcoming + std::exchange(chunk_lines, 0) * kCacheLine * (product.depth / kChunk);
    amx::multiply<recipe>(slab, product,
                          {product.upcoming, end, reinterpret_cast<const std::byte*>(product.x + amx::kTokens)});
    skip_tokens(product, product.tokens / amx::kTokens * amx::kTokens);
  }
#endif
  multiply_tiles<recipe, kMostTokens>(UnpackedSlab{slab.quads}, slab.scales, product, chunk_lines);
}

/// Formats that differ only in their zero share their kernels.
constexpr Recipe with_any_zero(Recipe recipe) {
  recipe.zero = recipe.zero == 0 ? 0 : 1;
  return recipe;
}

/// The tokens of a tile that takes the codes as they stream past. Looking up a codebook takes longer than the trip
/// through the cache, and old processors are not worth more code.
template <class F>
constexpr int kStreamedTokens = kIsa == Isa::kBaseline && !HWY_ARCH_ARM    ? 0
                                : F::kFamily == formats::Family::kCodebook ? 1
                                                                           : HWY_MIN(kMostTokens, 4);

template <class F>
void multiply(const IntegerProduct& product) {
  using Packed = PackedSlab<F>;
  constexpr Recipe kRecipe = Packed::kRecipe;
  const Packed packed(product.panel);
  const int lines = product.upcoming != nullptr ? Packed::kChunkLines : 0;
  Unpacked<Scales<kRecipe>> slab;
  if constexpr (kRecipe.span == kSlab) packed.read_scales(slab.scales);
  if constexpr (kStreamedTokens<F> > 0) {
    if (product.tokens <= (kStreamedTokens<F> > 1 ? kFewTokens : 1))
      return multiply_tiles<kRecipe, kStreamedTokens<F>>(packed, slab.scales, product, lines);
  }
  slab.zero = kRecipe.zero;
  const size_t chunks = product.depth / kChunk;
#pragma GCC unroll 1
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    if constexpr (kRecipe.span != kSlab) packed.read_scales(chunk, slab.scales);
    const auto weights = chunk_vectors(packed, chunk, std::make_integer_sequence<int, kVectors>());
    Bytes quads[kQuads][kVectors];
    NYBBLE_EACH(quad, kQuads)
      NYBBLE_EACH(v, kVectors) quads[quad][v] = weights[v].quad(quad);
    NYBBLE_EACH(quad, kQuads)
      NYBBLE_EACH(v, kVectors) slab.quads[chunk * kQuads + quad][v] = quads[quad][v];
  }
  multiply_unpacked<with_any_zero(kRecipe)>(slab, product, lines);
}

FormatKernel for_format(Type type) {
  FormatKernel kernel;
  formats::with_format<formats::All>(type,
                                     [&]<class F>(F /*format*/) { kernel = {PackedSlab<F>::kRecipe, multiply<F>}; });
  return kernel;
}

/// Rounds a span to bytes, and gives its scale. That is not finite if some element is not.
HWY_INLINE float round_span(const float* x, int count, int8_t* to) {
  // As integers, magnitudes keep their order and NaN is the largest.
  Ints tops = hn::Zero(kI32);
  for (int i = 0; i < count; i += kLanes) tops = hn::Max(tops, hn::BitCast(kI32, hn::Abs(load(x + i))));
  const auto top = hwy::BitCastScalar<float>(hn::ReduceMax(kI32, tops));
  // The inverse of anything smaller would overflow.
  const Floats inverse = splat(top > 1e-36F ? 127 / top : 0);
  for (int i = 0; i < count; i += 2 * kLanes) {
    const auto pairs = hn::OrderedDemote2To(kI16, hn::NearestInt(load(x + i) * inverse),
                                            hn::NearestInt(load(x + i + kLanes) * inverse));
    const hn::Rebind<int8_t, decltype(kI16)> bytes;
    hn::StoreU(hn::DemoteTo(bytes, pairs), bytes, to + i);
  }
  return top / 127;
}

/// The sums of a run's even pairs of values and of its odd pairs, which a narrow sum keeps apart.
HWY_INLINE std::array<int, 2> pair_sums(const int8_t* values, int count) {
  const hn::Full128<int8_t> bytes;
  const hn::Full128<int16_t> halves;
  auto sums = hn::SumsOf2(hn::LoadU(bytes, values));
  if (count > 16) sums += hn::SumsOf2(hn::LoadU(bytes, values + 16));
  sums += hn::ShiftRightLanes<4>(halves, sums);
  sums += hn::ShiftRightLanes<2>(halves, sums);
  return {hn::GetLane(sums), hn::ExtractLane(sums, 1)};
}

void quantize(const Recipe& given, const float* x, int count, TokenSlab& slab) {
  const Recipe recipe = given;
  for (int first = 0, span = 0; first < count; first += recipe.span, ++span)
    slab.scales[span] = round_span(x + first, recipe.span, slab.values + first);
  for (int first = 0, run = 0; recipe.zero != 0 && first < count; first += recipe.run, ++run) {
    const auto [even, odd] = pair_sums(slab.values + first, recipe.run);
    slab.starts[run] =
        recipe.is_narrow ? -recipe.zero * odd << 16 | (-recipe.zero * even & 0xffff) : -recipe.zero * (even + odd);
  }
  for (int first = 0, group = 0; recipe.has_offsets && first < count; first += recipe.group, ++group) {
    const auto [even, odd] = pair_sums(slab.values + first, recipe.group);
    if (recipe.span == kSlab) {
      slab.sums[group] = static_cast<int16_t>(even + odd);
    } else {
      slab.scaled_sums[group] = static_cast<float>(even + odd) * slab.scales[group];
    }
  }
}

constexpr IntegerKernels kKernels{kPanelRows, for_format, quantize};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(IntegerKernels);
