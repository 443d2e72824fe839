// A slab of one panel, packed or unpacked, in any format. A lane is a row of the panel.
#pragma once

#include "devices/cpu/fetch.h"
#include "devices/cpu/vector/chunks.h"
#include "devices/cpu/vector/dot.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// Where blocks are shorter than a slab, a weight is its group's step * value + offset.
struct ShortScales {
  Floats steps[kSlab / 16][kVectors];
  Floats offsets[kSlab / 32][kVectors];
};

/// Otherwise it is scale * factor * value + min_scale * min.
struct LongScales {
  Floats scale[kVectors];
  Floats min_scale[kVectors];
  Ints factors[kSlab / 16][kVectors];
  Ints min_pairs[kSlab / 32][kVectors];  ///< Two groups' in each lane.
};

template <Recipe recipe>
using Scales = std::conditional_t<recipe.span == kSlab, LongScales, ShortScales>;

template <class F>
class PackedSlab {
  using Field = formats::Field;
  static constexpr int kBlockBytes = PackedBlock<F>::kBytes * kPanelRows;
  static constexpr int kBlockChunks = F::kWeights / kChunk;
  static constexpr int kGroups = F::kWeights / F::kGroup;

 public:
  static constexpr bool kIsPacked = true;
  static constexpr Recipe kRecipe = recipe_for(
      {.span = F::kWeights == kSlab ? kSlab : kChunk, .group = F::kGroup, .has_offsets = formats::kHasMin<F>},
      value_range<F>()[0], value_range<F>()[1]);
  /// The cache lines that a chunk takes, rounded up.
  static constexpr int kChunkLines = (kBlockBytes / kBlockChunks + kCacheLine - 1) / kCacheLine;

  HWY_INLINE explicit PackedSlab(const std::byte* data) : data_(data) {}

  HWY_INLINE Chunk<F, kRecipe.zero> chunk(size_t index, int v) const {
    return {{data_ + index / kBlockChunks * kBlockBytes, v}, static_cast<unsigned>(index % kBlockChunks)};
  }

  /// Reads those of the block that starts with this chunk, if one does.
  HWY_INLINE void read_scales(size_t chunk, ShortScales& scales) const {
    if (chunk % kBlockChunks != 0) return;
    const size_t block = chunk / kBlockChunks;
    NYBBLE_EACH(v, kVectors) {
      const PackedWords<F> words{data_ + block * kBlockBytes, v};
      Floats step = splat(0);
      NYBBLE_EACH(group, kGroups) {
        if (const int column = group * F::kGroup; column % F::kScaleSpan == 0)
          step = block_scale<Field::kScale, F::scale>(words, column / F::kScaleSpan);
        scales.steps[block * kGroups + group][v] = step;
      }
      if constexpr (kRecipe.has_offsets)
        scales.offsets[block][v] = block_scale<Field::kMinScale, F::min_scale>(words, 0);
    }
  }

  HWY_INLINE void read_scales(LongScales& scales) const {
    NYBBLE_EACH(v, kVectors) {
      scales.scale[v] = block_scale<Field::kScale, F::scale>({data_, v}, 0);
      if constexpr (kRecipe.has_offsets)
        scales.min_scale[v] = block_scale<Field::kMinScale, F::min_scale>({data_, v}, 0);
    }
    NYBBLE_EACH(group, kGroups)
      NYBBLE_EACH(v, kVectors)
        scales.factors[group][v] = as_factor<kRecipe.is_narrow>(factor<Field::kGroupScale, F::group_scale>(group, v));
    NYBBLE_EACH(pair, kRecipe.has_offsets ? kGroups / 2 : 0)
      NYBBLE_EACH(v, kVectors) {
        scales.min_pairs[pair][v] = pair_of(factor<Field::kGroupMin, F::group_min>(2 * pair, v),
                                            factor<Field::kGroupMin, F::group_min>(2 * pair + 1, v));
      }
  }

 private:
  static_assert(kRecipe.span == kSlab ||
                (formats::field_width<F>(Field::kGroupScale) == 0 && (kGroups == 1 || !kRecipe.has_offsets)));

  /// A scale is a half times a constant, or a byte that may mean anything.
  template <Field field, float (*meaning)(uint32_t)>
  static HWY_INLINE Floats block_scale(PackedWords<F> words, int index) {
    if constexpr (formats::field_width<F>(field) == 8) {
      // The compiler vectorizes this.
      int32_t fields[kLanes];
      float scales[kLanes];
      hn::StoreU(words.template number<field>(index), kI32, fields);
#pragma GCC unroll 1
      for (int i = 0; i < kLanes; ++i) scales[i] = meaning(fields[i]);
      return load(scales);
    } else {
      constexpr float kFactor = meaning(float_to_half(1));
      if constexpr (PackedBlock<F>::start(field) < 0)
        return from_halves(words.template short_word<uint16_t>()) * splat(kFactor);
      const Words bits = hn::BitCast(kU32, words.template number<field>(index));
      return from_halves(hn::TruncateTo(hn::Rebind<uint16_t, decltype(kU32)>(), bits)) * splat(kFactor);
    }
  }

  /// A group's factor is a linear function of its field.
  template <Field field, int (*meaning)(uint32_t)>
  HWY_INLINE Ints factor(int group, int v) const {
    constexpr int kSlope = meaning(1) - meaning(0);
    Ints result = hn::Set(kI32, meaning(0));
    if constexpr (formats::field_width<F>(field) > 0) {
      const Ints count = PackedWords<F>{data_, v}.template number<field>(group);
      NYBBLE_EACH(i, kSlope < 0 ? -kSlope : kSlope) result = kSlope < 0 ? result - count : result + count;
    }
    return result;
  }

  const std::byte* data_;
};

/// What many tokens share. From here on only the Recipe tells formats apart.
template <class AnyScales>
struct Unpacked {
  Bytes quads[kSlab / kQuad][kVectors];
  AnyScales scales;
  int zero;
  int largest;  ///< The magnitude of the format's values.
};

/// Reads those quads as a PackedSlab reads its codes.
struct UnpackedSlab {
  static constexpr bool kIsPacked = false;

  struct Quads {
    const Bytes* first;

    HWY_INLINE Bytes quad(int quad) const { return first[quad * kVectors]; }
  };

  HWY_INLINE Quads chunk(size_t index, int v) const { return {&quads[index * kQuads][v]}; }
  HWY_INLINE void read_scales(size_t /*chunk*/, const ShortScales& /*already read*/) const {}

  const Bytes (*quads)[kVectors];
};

/// Four bytes in every lane.
HWY_INLINE Ints broadcast_word(const void* bytes) {
  int32_t word = 0;
  hwy::CopyBytes<sizeof word>(bytes, &word);
  return hn::Set(kI32, word);
}

/// What a product's results are added to.
class Earlier {
 public:
  HWY_INLINE explicit Earlier(const IntegerProduct& product)
      : first_(product.continues ? product.y : kZeros), stride_(product.continues ? product.y_stride : 0) {}

  HWY_INLINE Floats at(int64_t token, int v) const { return load(first_ + token * stride_ + v * kLanes); }

 private:
  alignas(kCacheLine) static constexpr float kZeros[kPanelRows] = {};

  const float* first_;
  int64_t stride_;
};

// Every integer product ends in these two, which is what gives them all the same bits.

/// Adds the sums of the run that starts at column `first` of a chunk to a token's totals.
template <Recipe recipe>
HWY_INLINE Floats add_run(Floats totals, Ints sums, const ShortScales& scales, const TokenSlab& x, size_t chunk,
                          int first, int v) {
  const size_t group = chunk * (kChunk / recipe.group) + first / recipe.group;
  totals = hn::MulAdd(run_total<recipe.is_narrow>(sums) * splat(x.spans.scales[chunk]), scales.steps[group][v], totals);
  if (recipe.has_offsets && first == 0)
    return hn::MulAdd(splat(x.spans.scaled_sums[chunk]), scales.offsets[chunk][v], totals);
  return totals;
}

template <Recipe recipe>
HWY_INLINE Ints add_run(Ints totals, Ints sums, const LongScales& scales, const TokenSlab& /*x*/, size_t chunk,
                        int first, int v) {
  return add_scaled<recipe.is_narrow>(totals, sums,
                                      scales.factors[chunk * (kChunk / recipe.group) + first / recipe.group][v]);
}

/// Adds a token's totals for the slab to its results.
template <Recipe recipe>
HWY_INLINE Floats add_totals(Floats results, Floats totals, const ShortScales& /*scales*/, const TokenSlab& /*x*/,
                             int /*v*/) {
  return results + totals;
}

template <Recipe recipe>
HWY_INLINE Floats add_totals(Floats results, Ints totals, const LongScales& scales, const TokenSlab& x, int v) {
  Floats sum = hn::ConvertTo(kF32, totals) * scales.scale[v];
  if constexpr (recipe.has_offsets) {
    Ints mins = hn::Zero(kI32);
    NYBBLE_EACH(pair, kSlab / recipe.group / 2)
      mins = add_pair_products(mins, scales.min_pairs[pair][v], broadcast_word(x.whole.sums + 2 * pair));
    sum = hn::MulAdd(hn::ConvertTo(kF32, mins), scales.min_scale[v], sum);
  }
  return hn::MulAdd(sum, splat(x.whole.scale), results);
}

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
