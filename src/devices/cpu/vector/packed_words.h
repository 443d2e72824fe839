// Reads the fields of one block of a packed panel (packed_block.h). A lane is a row of the panel.
#pragma once

#include "devices/cpu/packed_block.h"
#include "devices/cpu/vector/simd.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {

/// The vectors across a panel. NEON's are so short that it takes more.
inline constexpr int kVectors = HWY_ARCH_ARM ? 4 : 2;
inline constexpr int kPanelRows = kVectors * kLanes;

HWY_INLINE Bytes from_table(const std::array<int8_t, 16>& table, Bytes indices) {
  return hn::TableLookupBytes(hn::BitCast(kU8, hn::LoadDup128(kI8, table.data())), indices);
}

/// The rows of vector `v`.
template <class F>
struct PackedWords {
  using Layout = PackedBlock<F>;
  using Field = formats::Field;

  const std::byte* block;
  int v;

  HWY_INLINE Words word(unsigned index) const {
    const auto* words = reinterpret_cast<const uint32_t*>(block + Layout::kShortBytes * kPanelRows);
    // GCC would load it again for each use, and fewer lines would be on their way from memory at once.
    return in_register(hn::LoadU(kU32, words + size_t{index} * kPanelRows + v * kLanes));
  }

  template <class Short>
  HWY_INLINE auto short_word() const {
    return hn::LoadU(hn::Rebind<Short, decltype(kU32)>(), reinterpret_cast<const Short*>(block) + v * kLanes);
  }

  /// For a field without planes.
  template <Field field>
  HWY_INLINE Ints number(unsigned index) const {
    constexpr int kStart = Layout::start(field);
    constexpr int kWidth = formats::field_width<F>(field);
    if constexpr (kStart < 0) {
      return hn::PromoteTo(kI32, short_word<hwy::UnsignedFromSize<kWidth / 8>>());
    } else {
      const unsigned first = kStart + index * kWidth;
      const int shift = static_cast<int>(first % 32);
      Words bits = hn::ShiftRightSame(word(first / 32), shift);
      if (shift + kWidth > 32) bits = hn::Or(bits, hn::ShiftLeftSame(word(first / 32 + 1), 32 - shift));
      return hn::BitCast(kI32, hn::And(bits, hn::Set(kU32, (1U << kWidth) - 1)));
    }
  }

  /// For a field with planes: the byte from `first_bit` on of the four numbers in a quad of a chunk.
  template <Field field, int first_bit = 0>
  HWY_INLINE Bytes bytes(unsigned chunk, unsigned quad) const {
    constexpr int kWidth = formats::field_width<F>(field);
    constexpr Plane kPlane{kWidth, first_bit};
    constexpr int kEnd = kPlane.next().first_bit;
    constexpr uint32_t kWords = kPlane.words();
    constexpr uint32_t kMask = kPlane.mask() << first_bit % 8;
    constexpr int kFirstWord = Layout::start(field) / 32;
    const Words all = word(kFirstWord + chunk * kWidth + (kWords >> 4 * quad & 15));
    const int shift = static_cast<int>(quad * (kEnd - first_bit) % 8) - first_bit % 8;
    const Words moved = shift >= 0 ? hn::ShiftRightSame(all, shift) : hn::ShiftLeftSame(all, -shift);
    const Bytes these = hn::BitCast(kU8, hn::And(moved, hn::Set(kU32, kMask)));
    if constexpr (kEnd == kWidth || kEnd == 8) {
      return these;
    } else {
      return hn::Or(these, bytes<field, kEnd>(chunk, quad));
    }
  }
};

}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
