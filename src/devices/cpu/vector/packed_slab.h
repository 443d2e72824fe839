// Reads a slab of a packed panel, for any format. A lane is a row of the panel.
#pragma once

#include "devices/cpu/packed_block.h"
#include "devices/cpu/vector/dot.h"
#include "devices/cpu/vector/value_tables.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// The vectors across a panel. NEON's are so short that it takes more.
inline constexpr int kVectors = HWY_ARCH_ARM ? 4 : 2;
inline constexpr int kPanelRows = kVectors * kLanes;

/// For each group of a slab and each row: a weight is step * value + offset.
struct Scales {
  Floats steps[kSlab / 16][kVectors];
  Floats offsets[kSlab / 16][kVectors];
};

template <class F>
class PackedSlab {
  using Layout = PackedBlock<F>;
  using Field = formats::Field;
  static constexpr int kBlockBytes = Layout::kBytes * kPanelRows;
  static constexpr int kBlockChunks = F::kWeights / kChunk;
  static constexpr Encoding kEncoding = encoding_for(
      {.span = F::kWeights == kSlab ? kSlab : kChunk, .group = F::kGroup, .has_offsets = formats::kHasMin<F>},
      value_range<F>()[0], value_range<F>()[1]);

 public:
  static constexpr Recipe kRecipe = kEncoding.recipe;
  /// The cache lines that a chunk takes, rounded up.
  static constexpr int kChunkLines = (kBlockBytes / kBlockChunks + 63) / 64;

  HWY_INLINE explicit PackedSlab(const std::byte* data) : data_(data) {}

  /// The bytes that stand for four weights of each row in vector `v`.
  HWY_INLINE Bytes quad(unsigned chunk, int quad, int v) const {
    const std::byte* block = data_ + chunk / kBlockChunks * kBlockBytes;
    chunk %= kBlockChunks;
    if constexpr (F::kFamily == formats::Family::kCodebook) {
      return looked_up(codebook_nibbles(block, chunk * kQuads + quad, v));
    } else {
      const std::byte* words = block + chunk * Layout::kCodeWidth * kPanelRows * 4;
      Bytes codes = plane<Layout::kLow>(words, quad, v);
      if constexpr (Layout::kHigh.width > 0) codes = hn::Or(codes, plane<Layout::kHigh>(words, quad, v));
      if constexpr (F::kFamily == formats::Family::kTable) return looked_up(codes);
      Bytes values = codes;
      NYBBLE_EACH(more, F::kStep - 1) values += codes;
      return kEncoding.bias == F::kZero ? values
                                        : values + hn::Set(kU8, static_cast<uint8_t>(kEncoding.bias - F::kZero));
    }
  }

  HWY_INLINE void read_scales(int depth, Scales& scales) const {
    constexpr int kGroups = F::kWeights / F::kGroup;
    for (int index = 0; index < (F::kWeights == kSlab ? 1 : depth / F::kWeights); ++index) {
      for (int v = 0; v < kVectors; ++v) {
        const std::byte* block = data_ + index * kBlockBytes;
        Floats scale = splat(0);
        Floats min_scale = splat(0);
        NYBBLE_EACH(group, kGroups) {
          if (const int column = group * F::kGroup; column % F::kScaleSpan == 0) {
            scale = block_scale<Field::kScale, F::scale>(block, column / F::kScaleSpan, v);
            min_scale = block_scale<Field::kMinScale, F::min_scale>(block, column / F::kScaleSpan, v);
          }
          const Floats step = times_group<Field::kGroupScale, F::group_scale>(scale, block, group, v);
          scales.steps[index * kGroups + group][v] = step;
          if constexpr (kRecipe.has_offsets) {
            constexpr float kCentre = kRecipe.zero - kEncoding.bias;
            const Floats offset = times_group<Field::kGroupMin, F::group_min>(min_scale, block, group, v);
            scales.offsets[index * kGroups + group][v] =
                kCentre == 0 ? offset : hn::MulAdd(step, splat(kCentre), offset);
          }
        }
      }
    }
  }

 private:
  static HWY_INLINE Words whole_word(const std::byte* words, unsigned index, int v) {
    return hn::LoadU(kU32, reinterpret_cast<const uint32_t*>(words) + index * kPanelRows + v * kLanes);
  }

  static HWY_INLINE Words word(const std::byte* block, unsigned index, int v) {
    if (Layout::kLastBytes == 0 || index < Layout::kWholeWords) return whole_word(block, index, v);
    using Last = std::conditional_t<Layout::kLastBytes == 1, uint8_t, uint16_t>;
    const auto* last = reinterpret_cast<const Last*>(block + Layout::kWholeWords * kPanelRows * 4);
    return hn::PromoteTo(kU32, hn::LoadU(hn::Rebind<Last, decltype(kU32)>(), last + v * kLanes));
  }

  template <Field field>
  static HWY_INLINE Ints number(const std::byte* block, unsigned index, int v) {
    constexpr unsigned kStart = Layout::start(field);
    constexpr int kWidth = formats::field_width<F>(field);
    const unsigned first = kStart + index * kWidth;
    const int shift = static_cast<int>(first % 32);
    Words bits = hn::ShiftRightSame(word(block, first / 32, v), shift);
    if (shift + kWidth > 32) bits = hn::Or(bits, hn::ShiftLeftSame(word(block, first / 32 + 1, v), 32 - shift));
    return hn::BitCast(kI32, hn::And(bits, hn::Set(kU32, (1U << kWidth) - 1)));
  }

  template <Plane bits>
  static HWY_INLINE Bytes plane(const std::byte* words, int quad, int v) {
    const Words all = whole_word(words, bits.word(quad), v);
    const int shift = bits.shift(quad) - bits.first_bit;
    const Words moved = shift >= 0 ? hn::ShiftRightSame(all, shift) : hn::ShiftLeftSame(all, -shift);
    return hn::BitCast(kU8, hn::And(moved, hn::Set(kU32, bits.mask() << bits.first_bit)));
  }

  static HWY_INLINE Bytes from_table(const std::array<int8_t, 16>& table, Bytes indices) {
    return hn::TableLookupBytes(hn::BitCast(kU8, hn::LoadDup128(kI8, table.data())), indices);
  }

  static HWY_INLINE Bytes looked_up(Bytes nibbles) {
    static constexpr std::array<int8_t, 16> kTable = value_table<F>(kEncoding.bias);
    return from_table(kTable, nibbles);
  }

  static HWY_INLINE Bytes codebook_nibbles(const std::byte* block, unsigned quad, int v) {
    static constexpr std::array<int8_t, 16> kLowestBytes = {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
    const Nibbles<F>& tables = kNibbles<F>;
    const Ints entries =
        hn::GatherIndex(kI32, tables.entries.data(), number<Field::kCode>(block, quad * kQuad / F::kCodeSpan, v));
    const Ints levels = hn::And(hn::ShiftRightSame(entries, quad * kQuad % F::kCodeSpan), hn::Set(kI32, 0x07070707));
    const Ints sign = number<Field::kSign>(block, quad * kQuad / F::kSignSpan, v);
    const Bytes flips = hn::Xor(from_table(tables.flips[0], hn::BitCast(kU8, hn::And(sign, hn::Set(kI32, 15)))),
                                from_table(tables.flips[1], hn::BitCast(kU8, hn::ShiftRight<4>(sign))));
    const Bytes in_each_byte = hn::TableLookupBytes(flips, hn::BitCast(kU8, hn::LoadDup128(kI8, kLowestBytes.data())));
    const auto is_flipped = hn::TestBit(in_each_byte, hn::BitCast(kU8, hn::Set(kU32, 0x08040201U << quad % 2 * 4)));
    return hn::Or(hn::BitCast(kU8, levels), hn::IfThenElseZero(is_flipped, hn::Set(kU8, Nibbles<F>::kSignBit)));
  }

  /// A scale is a half times a constant, or a byte that may mean anything.
  template <Field field, float (*meaning)(uint32_t)>
  static HWY_INLINE Floats block_scale(const std::byte* block, int index, int v) {
    constexpr int kWidth = formats::field_width<F>(field);
    if constexpr (kWidth == 0) {
      return splat(0);
    } else if constexpr (kWidth == 8) {
      return hn::GatherIndex(kF32, kByteScales<F>.data(), number<field>(block, index, v));
    } else {
      constexpr float kFactor = meaning(float_to_half(1));
      const hn::Rebind<uint16_t, decltype(kI32)> halves;
      if constexpr (Layout::start(field) == Layout::kWholeWords * 32) {
        const auto* last = reinterpret_cast<const uint16_t*>(block + Layout::kWholeWords * kPanelRows * 4);
        return from_halves(hn::LoadU(halves, last + v * kLanes)) * splat(kFactor);
      }
      return from_halves(hn::DemoteTo(halves, number<field>(block, index, v))) * splat(kFactor);
    }
  }

  /// A group's factor is a linear function of its field.
  template <Field field, int (*meaning)(uint32_t)>
  static HWY_INLINE Floats times_group(Floats scale, const std::byte* block, int group, int v) {
    constexpr float kBase = meaning(0);
    constexpr float kSlope = meaning(1) - meaning(0);
    if constexpr (formats::field_width<F>(field) == 0) return scale * splat(kBase);
    const Floats count = hn::ConvertTo(kF32, number<field>(block, group, v));
    return kBase == 0 ? count * (scale * splat(kSlope))
                      : hn::MulAdd(count, scale * splat(kSlope), scale * splat(kBase));
  }

  const std::byte* data_;
};

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
