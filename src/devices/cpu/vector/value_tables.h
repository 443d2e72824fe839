// The tables that turn a format's codes into values, derived from its description at compile time.
#pragma once

#include <algorithm>
#include <array>

#include "formats/format.h"

namespace nybble::cpu {

/// A codebook has at most eight different values, so a weight is three bits that choose one and a fourth for its sign.
/// That makes a codebook format a table format, once its codes are looked up.
template <class F>
struct Nibbles {
  static constexpr int kSignBit = 8;
  static constexpr int kLevelBits = 16 / F::kCodeSpan;

  std::array<int8_t, 16> values{};
  /// For each code, a byte for each of its first four weights. The next four are in those bytes' upper halves.
  std::array<int32_t, F::kCodebook.size()> entries{};
  /// The same in 16 bits, shared evenly among the code's weights: all the low bytes, and all the high ones.
  alignas(64) std::array<std::array<uint8_t, F::kCodebook.size()>, 2> entry_bytes{};
  /// The weights that a sign field changes are flips[0][its low four bits] ^ flips[1][its high four].
  std::array<std::array<int8_t, 16>, 2> flips{};

  constexpr Nibbles() {
    int levels = 0;
    int level_of[256] = {};  // Plus one.
    for (size_t code = 0; code < entries.size(); ++code) {
      const int8_t* entry = F::kCodebook[code].data();
      int32_t nibbles = 0;
      int bits = 0;
      for (int i = 0; i < F::kCodeSpan; ++i) {
        int& level = level_of[entry[i] + 128];
        if (level == 0) add_level(level = ++levels, entry[i]);
        nibbles |= (level - 1) << (i % 4 * 8 + i / 4 * 4);
        bits |= (level - 1) << i * kLevelBits;
      }
      entries[code] = nibbles;
      entry_bytes[0][code] = static_cast<uint8_t>(bits);
      entry_bytes[1][code] = static_cast<uint8_t>(bits >> 8);
    }
    for (uint32_t bits = 0; bits < 16; ++bits) {
      flips[0][bits] = flipped(bits);
      flips[1][bits] = flipped(bits << 4);
    }
  }

 private:
  constexpr void add_level(int number, int value) {
    values[number - 1] = static_cast<int8_t>(value + F::shift(0));
    values[number - 1 + kSignBit] = static_cast<int8_t>((F::negated(1) % 2 == 1 ? -value : value) + F::shift(1));
  }

  static constexpr int8_t flipped(uint32_t sign) {
    if (sign >> formats::field_width<F>(formats::Field::kSign) != 0) return 0;
    return static_cast<int8_t>(F::shift(sign) == F::shift(0) ? F::negated(sign) : 0xff);
  }
};

template <class F>
inline constexpr Nibbles<F> kNibbles;

/// The value of each 4-bit code of a table or codebook format, plus `bias`.
template <class F>
constexpr std::array<int8_t, 16> value_table(int bias) {
  std::array<int8_t, 16> table{};
  if constexpr (F::kFamily == formats::Family::kTable) table = F::kTable;
  if constexpr (F::kFamily == formats::Family::kCodebook) table = kNibbles<F>.values;
  for (int8_t& value : table) value = static_cast<int8_t>(value + bias);
  return table;
}

/// The lowest value and the highest.
template <class F>
constexpr std::array<int, 2> value_range() {
  if constexpr (F::kFamily == formats::Family::kInteger)
    return {formats::value<F>(0), formats::value<F>((1 << formats::field_width<F>(formats::Field::kCode)) - 1)};
  const std::array<int8_t, 16> table = value_table<F>(0);
  return {*std::min_element(table.begin(), table.end()), *std::max_element(table.begin(), table.end())};
}

}  // namespace nybble::cpu
