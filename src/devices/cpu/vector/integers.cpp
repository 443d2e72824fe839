// Products with block formats. A lane is a row of the panel, and four bytes of a token are broadcast, so nothing is
// ever summed across lanes. One token multiplies the codes as they stream past. Several first unpack the slab to bytes,
// and from there on only the Recipe tells formats apart. Both ways are `multiply_tile`, so they give the same bits.
#include "devices/cpu/vector/integers.h"

#include "devices/cpu/vector/packed_slab.h"
#include "formats/formats.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

// A tile's integer sums stay in registers, and with 32 of those its float sums do too.
constexpr int kMostTokens = kIsa == Isa::kAvx512 ? 6 : kIsa == Isa::kAvx2 ? 4 : 3;

struct UnpackedSlab {
  Bytes quads[kSlab / kChunk][kQuads][kVectors];
  Scales scales;

  HWY_INLINE Bytes quad(unsigned chunk, int quad, int v) const { return quads[chunk][quad][v]; }
};

HWY_INLINE Bytes broadcast_quad(const int8_t* values) {
  uint32_t quad = 0;
  hwy::CopyBytes<kQuad>(values, &quad);
  return hn::BitCast(kU8, hn::Set(kU32, quad));
}

/// Adds the group that starts at quad `first` of a chunk to `totals`.
template <Recipe recipe, int tokens, class Slab>
HWY_INLINE void add_group(const Slab& slab, const Scales& scales, const TokenSlab* x, size_t chunk, int first,
                          Floats (&totals)[tokens][kVectors]) {
  const size_t group = chunk * (kChunk / recipe.group) + first * kQuad / recipe.group;
  Ints sums[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) sums[t][v] = hn::Set(kI32, recipe.zero == 0 ? 0 : x[t].starts[group]);
  NYBBLE_EACH(quad, recipe.group / kQuad) {
    Bytes weights[kVectors];
    NYBBLE_EACH(v, kVectors) weights[v] = slab.quad(chunk, first + quad, v);
    NYBBLE_EACH(t, tokens) {
      const Bytes inputs = broadcast_quad(x[t].values + chunk * kChunk + (first + quad) * kQuad);
      NYBBLE_EACH(v, kVectors) sums[t][v] = add_products<recipe.is_narrow>(sums[t][v], weights[v], inputs);
    }
  }
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) {
      Floats sum = group_total<recipe.is_narrow>(sums[t][v]);
      if constexpr (recipe.span == kChunk) sum *= splat(x[t].scales[chunk]);
      totals[t][v] = hn::MulAdd(sum, scales.steps[group][v], totals[t][v]);
      if constexpr (recipe.has_offsets)
        totals[t][v] = hn::MulAdd(splat(x[t].sums[group]), scales.offsets[group][v], totals[t][v]);
    }
}

/// Each chunk also fetches `lines` cache lines of what is upcoming, so that memory works while the multipliers do.
template <Recipe recipe, int tokens, class Slab>
HWY_INLINE void multiply_tile(const Slab& slab, const Scales& scales, const IntegerProduct& product, int lines) {
  const TokenSlab* x = product.x;
  const std::byte* upcoming = product.upcoming;
  const size_t chunks = product.depth / kChunk;
  Floats totals[tokens][kVectors];
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) totals[t][v] = splat(0);
#pragma GCC unroll 1
  for (size_t chunk = 0; chunk < chunks; ++chunk) {
    for (int line = 0; line < lines; ++line, upcoming += 64) prefetch(upcoming);
    NYBBLE_EACH(part, kChunk / recipe.group)
      add_group<recipe>(slab, scales, x, chunk, part * recipe.group / kQuad, totals);
  }
  float* y = product.y;
  const int64_t stride = product.y_stride;
  const bool continues = product.continues;
  NYBBLE_EACH(t, tokens)
    NYBBLE_EACH(v, kVectors) {
      float* to = y + t * stride + v * kLanes;
      const Floats before = continues ? load(to) : splat(0);
      store(recipe.span == kChunk ? totals[t][v] + before : hn::MulAdd(totals[t][v], splat(x[t].scales[0]), before),
            to);
    }
}

template <Recipe recipe, int tokens>
HWY_NOINLINE void multiply_unpacked_tile(const UnpackedSlab& slab, const IntegerProduct& product, int lines) {
  multiply_tile<recipe, tokens>(slab, slab.scales, product, lines);
}

template <Recipe recipe>
HWY_NOINLINE void multiply_unpacked(const UnpackedSlab& slab, IntegerProduct product, int chunk_lines) {
  // The first few tiles share the fetching.
  const int tiles = static_cast<int>(HWY_MIN((product.tokens + kMostTokens - 1) / kMostTokens, chunk_lines));
  const int tile_lines = (chunk_lines + tiles - 1) / tiles;
  for (int64_t left = product.tokens; left > 0;) {
    const int tokens = next_tile<kMostTokens>(left);
    const int lines = HWY_MIN(tile_lines, chunk_lines);
    with_count<kMostTokens>(
        tokens, [&]<int count>() NYBBLE_INLINE { multiply_unpacked_tile<recipe, count>(slab, product, lines); });
    product.x += tokens;
    product.y += tokens * product.y_stride;
    product.upcoming += lines * 64 * (product.depth / kChunk);
    chunk_lines -= lines;
    left -= tokens;
  }
}

/// Formats that differ only in their zero share their kernels.
constexpr Recipe with_any_zero(Recipe recipe) {
  recipe.zero = recipe.zero == 0 ? 0 : 1;
  return recipe;
}

template <class F>
void multiply(const IntegerProduct& product) {
  using Packed = PackedSlab<F>;
  const Packed packed(product.panel);
  UnpackedSlab slab;
  packed.read_scales(product.depth, slab.scales);
  // Looking up a codebook takes longer than the trip through the cache, and old processors are not worth more code.
  if constexpr (PackedBlock<F>::kHasPlanes && (kIsa != Isa::kBaseline || HWY_ARCH_ARM)) {
    if (product.tokens == 1)
      return multiply_tile<Packed::kRecipe, 1>(packed, slab.scales, product, Packed::kChunkLines);
  }
  const unsigned chunks = product.depth / kChunk;
#pragma GCC unroll 1
  for (unsigned i = 0; i < chunks * kVectors; ++i) {
    Bytes quads[kQuads];
    NYBBLE_EACH(quad, kQuads) quads[quad] = packed.quad(i / kVectors, quad, i % kVectors);
    NYBBLE_EACH(quad, kQuads) slab.quads[i / kVectors][quad][i % kVectors] = quads[quad];
  }
  multiply_unpacked<with_any_zero(Packed::kRecipe)>(slab, product, Packed::kChunkLines);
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

/// The sums of a group's even pairs of values and of its odd pairs, which a narrow sum keeps apart.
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
  if (recipe.zero == 0 && !recipe.has_offsets) return;
  for (int first = 0, group = 0; first < count; first += recipe.group, ++group) {
    const auto [even, odd] = pair_sums(slab.values + first, recipe.group);
    slab.starts[group] =
        recipe.is_narrow ? -recipe.zero * odd << 16 | (-recipe.zero * even & 0xffff) : -recipe.zero * (even + odd);
    slab.sums[group] = static_cast<float>(even + odd) * (recipe.span == kChunk ? slab.scales[first / kChunk] : 1);
  }
}

constexpr IntegerKernels kKernels{kPanelRows, for_format, quantize};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(IntegerKernels);
