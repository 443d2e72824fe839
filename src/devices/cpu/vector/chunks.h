// A chunk turns 32 packed weights of each row into the bytes that the multiplier takes: their values plus `zero`.
#pragma once

#include "devices/cpu/vector/packed_words.h"
#include "devices/cpu/vector/value_tables.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

template <class F, int zero>
inline constexpr std::array<int8_t, 16> kValues = value_table<F>(zero);

/// For formats with a code for each weight.
template <class F, int zero>
struct CodeChunk {
  PackedWords<F> words;
  unsigned chunk;

  HWY_INLINE Bytes quad(int quad) const {
    const Bytes codes = words.template bytes<formats::Field::kCode>(chunk, quad);
    if constexpr (F::kFamily == formats::Family::kTable) return from_table(kValues<F, zero>, codes);
    Bytes values = codes;
    NYBBLE_EACH(more, F::kStep - 1) values += codes;
    return zero == F::kZero ? values : values + hn::Set(kU8, static_cast<uint8_t>(zero - F::kZero));
  }
};

/// Looks all of a chunk's codes up at once, and gives each weight's level and sign to a table of 16 values.
template <class F, int zero>
class CodebookChunk {
  using Field = formats::Field;
  static constexpr int kCodes = kChunk / F::kCodeSpan;
  static constexpr const Nibbles<F>& kTables = kNibbles<F>;

 public:
  HWY_INLINE CodebookChunk(PackedWords<F> words, unsigned chunk) {
    Bytes signs;
    if constexpr (PackedBlock<F>::has_planes(Field::kSign)) {
      signs = words.template bytes<Field::kSign>(0, chunk);
    } else {
      signs = hn::BitCast(kU8, words.template number<Field::kSign>(chunk) * hn::Set(kI32, 0x01010101));
    }
    flips_ = hn::Xor(from_table(kTables.flips[0], hn::And(signs, hn::Set(kU8, 15))),
                     from_table(kTables.flips[1], hn::ShiftRight<4>(signs)));
    NYBBLE_EACH(i, kCodes / kQuad) {
      const unsigned quad = chunk * (kCodes / kQuad) + i;
      Bytes high = hn::Zero(kU8);
      if constexpr (F::kCodebook.size() > 256)
        high = words.template bytes<Field::kCode, 8>(quad / kQuads, quad % kQuads);
      look_up(words.template bytes<Field::kCode>(quad / kQuads, quad % kQuads), high, i);
    }
  }

#if HWY_TARGET == HWY_AVX3_DL
  HWY_INLINE Bytes quad(int quad) const {
    constexpr int kBits = Nibbles<F>::kLevelBits;
    const int code = quad * kQuad / F::kCodeSpan;
    const Bytes levels =
        spread(entries_[code / kQuad][code % 2], code % kQuad / 2 * 16 + quad * kQuad % F::kCodeSpan * kBits, kBits);
    const Bytes signs = hn::And(spread(flips_, quad * kQuad - 3, 1), hn::Set(kU8, Nibbles<F>::kSignBit));
    return from_table(kValues<F, zero>, hn::OrAnd(signs, levels, hn::Set(kU8, ((1 << kBits) - 1) & 7)));
  }

 private:
  /// Byte i of each lane becomes the lane's bits from `first + i * step` on.
  static HWY_INLINE Bytes spread(Bytes bits, int first, int step) {
    const uint32_t starts = (first + 64) * 0x01010101U + step * 0x03020100U;
    const uint64_t both_lanes = uint64_t{starts + 0x20202020U} << 32 | starts;
    return {_mm512_maskz_multishift_epi64_epi8(~0ULL, _mm512_set1_epi64(static_cast<int64_t>(both_lanes)), bits.raw)};
  }

  /// One instruction looks 64 codes up among 128 bytes. Even 16 of those are quicker than gathering.
  template <int size>
  static HWY_INLINE Bytes entry_byte(const uint8_t* table, Bytes low, Bytes high) {
    if constexpr (size == 128) {
      return {_mm512_permutex2var_epi8(hn::Load(kU8, table).raw, low.raw, hn::Load(kU8, table + 64).raw)};
    } else {
      const auto is_later = hn::TestBit(size == 256 ? low : high, hn::Set(kU8, size == 256 ? 128 : size / 512));
      return hn::IfThenElse(is_later, entry_byte<size / 2>(table + size / 2, low, high),
                            entry_byte<size / 2>(table, low, high));
    }
  }

  HWY_INLINE void look_up(Bytes low, Bytes high, int index) {
    const Bytes first = entry_byte<F::kCodebook.size()>(kTables.entry_bytes[0].data(), low, high);
    const Bytes second = entry_byte<F::kCodebook.size()>(kTables.entry_bytes[1].data(), low, high);
    entries_[index][0] = hn::InterleaveEven(kU8, first, second);
    entries_[index][1] = hn::InterleaveOdd(kU8, first, second);
  }

  Bytes entries_[kCodes / kQuad][2];  ///< For each quad of codes, the even ones' 16 bits and the odd ones'.
#else
  HWY_INLINE Bytes quad(int quad) const {
    static constexpr std::array<int8_t, 16> kLowestBytes = {0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12};
    const Ints entries = hn::ShiftRightSame(entries_[quad * kQuad / F::kCodeSpan], quad * kQuad % F::kCodeSpan);
    const Bytes which = hn::BitCast(kU8, hn::LoadDup128(kI8, kLowestBytes.data())) + hn::Set(kU8, quad / 2);
    const auto is_flipped =
        hn::TestBit(hn::TableLookupBytes(flips_, which), hn::BitCast(kU8, hn::Set(kU32, 0x08040201U << quad % 2 * 4)));
    const Bytes signs = hn::IfThenElseZero(is_flipped, hn::Set(kU8, Nibbles<F>::kSignBit));
    return from_table(kValues<F, zero>, hn::OrAnd(signs, hn::BitCast(kU8, entries), hn::Set(kU8, 7)));
  }

 private:
  HWY_INLINE void look_up(Bytes low, Bytes high, int index) {
    const Words pairs[] = {hn::BitCast(kU32, hn::InterleaveEven(kU8, low, high)),
                           hn::BitCast(kU32, hn::InterleaveOdd(kU8, low, high))};
    NYBBLE_EACH(i, kQuad) {
      const Words codes = i < 2 ? hn::And(pairs[i], hn::Set(kU32, 0xffff)) : hn::ShiftRight<16>(pairs[i % 2]);
      entries_[index * kQuad + i] = hn::GatherIndex(kI32, kTables.entries.data(), hn::BitCast(kI32, codes));
    }
  }

  Ints entries_[kCodes];
#endif
  Bytes flips_;  ///< A bit for each weight.
};

template <class F, int zero>
using Chunk = std::conditional_t<F::kFamily == formats::Family::kCodebook, CodebookChunk<F, zero>, CodeChunk<F, zero>>;

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
