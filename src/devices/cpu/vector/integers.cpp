// Products with block formats. A few tokens multiply the codes as they stream past. Many first unpack the slab to
// bytes, and from there on only the Recipe tells formats apart.
#include "devices/cpu/vector/integers.h"

#include "devices/cpu/vector/crossed.h"
#include "devices/cpu/vector/magnitudes.h"
#include "devices/cpu/vector/paired.h"
#include "formats/formats.h"
#if HWY_TARGET == HWY_AVX3_DL
#include "devices/cpu/vector/amx.h"
#endif

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// Up to so many, taking the codes apart again for each tile costs less than memory standing idle during an unpacking.
constexpr int kFewTokens = 16;

template <Recipe recipe>
HWY_NOINLINE void multiply_unpacked(Unpacked<Scales<recipe>>& slab, IntegerProduct product, int chunk_lines) {
#if HWY_TARGET == HWY_AVX3_DL
  if (product.has_amx && product.tokens >= amx::kTokens) {
    const std::byte* end = product.upcoming + std::exchange(chunk_lines, 0) * kCacheLine * (product.depth / kChunk);
    amx::multiply<recipe>(slab, product,
                          {product.upcoming, end, reinterpret_cast<const std::byte*>(product.x + amx::kTokens)});
    skip_tokens(product, product.tokens / amx::kTokens * amx::kTokens);
  }
#endif
  if constexpr (kIsa == Isa::kAvx2 && !recipe.is_narrow) {
    multiply_magnitudes<recipe>(slab, product, chunk_lines);
  } else if constexpr (is_paired(recipe)) {
    multiply_paired<recipe>(slab, product, chunk_lines);
  } else {
    multiply_tiles<recipe, kMostTokens>(UnpackedSlab{slab.quads}, std::as_const(slab.scales), product, chunk_lines);
  }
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
constexpr bool kMayCross = kIsa == Isa::kAvx512 && F::kWeights == kSlab && F::kGroup == kChunk &&
                           value_range<F>() == std::array{0, crossing::kHighestWeight};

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
  constexpr std::array kRange = value_range<F>();
  slab.zero = kRecipe.zero;
  slab.largest = HWY_MAX(-kRange[0], kRange[1]);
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
  if constexpr (kMayCross<F>) {
    if (prefers_crossing()) return multiply_crossed<kRecipe>(slab, product, lines);
  }
  multiply_unpacked<with_any_zero(kRecipe)>(slab, product, lines);
}

FormatKernel for_format(Type type) {
  FormatKernel kernel;
  formats::with_format<formats::All>(type, [&]<class F>(F /*format*/) {
    kernel = {PackedSlab<F>::kRecipe, multiply<F>};
    kernel.recipe.is_crossed = kMayCross<F> && prefers_crossing();
  });
  return kernel;
}

/// Rounds a span to bytes, and gives its scale. That is not finite if some element is not.
HWY_INLINE float round_span(const Recipe& recipe, const float* x, int8_t* to) {
  const int count = recipe.span;
  // As integers, magnitudes keep their order and NaN is the largest.
  Ints tops = hn::Zero(kI32);
  for (int i = 0; i < count; i += kLanes) tops = hn::Max(tops, hn::BitCast(kI32, hn::Abs(load(x + i))));
  const auto top = hwy::BitCastScalar<float>(hn::ReduceMax(kI32, tops));
  const float step = recipe.is_crossed ? crossed_step(x, top) : top / 127;
  // The inverse of anything smaller would overflow.
  const Floats inverse = splat(top > 1e-35F ? 1 / step : 0);
  for (int i = 0; i < count; i += 2 * kLanes) {
    const auto pairs = hn::OrderedDemote2To(kI16, hn::NearestInt(load(x + i) * inverse),
                                            hn::NearestInt(load(x + i + kLanes) * inverse));
    const hn::Rebind<int8_t, decltype(kI16)> bytes;
    hn::StoreU(hn::DemoteTo(bytes, pairs), bytes, to + i);
  }
  return step;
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
    (recipe.span == kSlab ? slab.whole.scale : slab.spans.scales[span]) =
        round_span(recipe, x + first, slab.values + first);
  for (int first = 0, run = 0; recipe.zero != 0 && first < count; first += recipe.run, ++run) {
    const auto [even, odd] = pair_sums(slab.values + first, recipe.run);
    slab.starts[run] =
        recipe.is_narrow ? -recipe.zero * odd << 16 | (-recipe.zero * even & 0xffff) : -recipe.zero * (even + odd);
  }
  for (int first = 0, group = 0; recipe.has_offsets && first < count; first += recipe.group, ++group) {
    const auto [even, odd] = pair_sums(slab.values + first, recipe.group);
    if (recipe.span == kSlab) {
      slab.whole.sums[group] = static_cast<int16_t>(even + odd);
    } else {
      slab.spans.scaled_sums[group] = static_cast<float>(even + odd) * slab.spans.scales[group];
    }
  }
  if (recipe.is_crossed) find_crossed_terms(slab);
  if (is_paired(recipe)) slab.whole.reach = paired_reach(slab.values);
}

constexpr IntegerKernels kKernels{kPanelRows, for_format, quantize};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(IntegerKernels);
