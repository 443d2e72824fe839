// How the CPU keeps a block format. A block becomes a string of 32-bit words with the same bits in another order, and
// a panel holds several rows' strings word by word, so one vector load gives the same word of as many rows as it has
// lanes. The fields lie in the order in which a product needs them: one step backwards halves the rate at which some
// processors read memory. If the bytes do not fill whole words, the first word is short, and holds the scale alone.
#pragma once

#include <algorithm>
#include <bit>

#include "formats/format.h"

namespace nybble::cpu {

/// The numbers of a field that fill whole words, whatever their width. Also the weights that a kernel takes at a time.
inline constexpr int kChunk = 32;
/// The numbers that one word holds side by side, a byte apart. A lane of a dot-product instruction takes that many.
inline constexpr int kQuad = 4;
inline constexpr int kQuads = kChunk / kQuad;

/// Some of the bits of each number of a chunk. A quad's numbers lie at the same place in the four bytes of a word.
struct Plane {
  int bits;           ///< In the number, which is also the words in a chunk.
  int first_bit = 0;  ///< Each plane is as wide as it can be: 8, 4, 2 or 1.

  constexpr bool exists() const { return first_bit < bits; }
  constexpr int width() const { return std::bit_floor(static_cast<unsigned>(std::min(bits - first_bit, 8))); }
  constexpr Plane next() const { return {bits, first_bit + width()}; }
  constexpr uint32_t mask() const { return ((1U << width()) - 1) * 0x01010101U; }

  /// Which of the chunk's words has each quad, in four bits. The planes' words mingle, in the order of their quads.
  constexpr uint32_t words() const {
    uint32_t words = 0;
    uint32_t count = 0;
    for (int quad = 0; quad < kQuads; ++quad) {
      for (Plane each{bits}; each.exists(); each = each.next()) {
        if (quad * each.width() % 8 != 0) continue;
        for (int i = 0; each.first_bit == first_bit && i < 8 / width(); ++i) words |= count << 4 * (quad + i);
        ++count;
      }
    }
    return words;
  }
};

template <class F>
struct PackedBlock {
  using Field = formats::Field;

  /// Whether a field is kept in planes. The others are kept one number after another.
  static constexpr bool has_planes(Field field) {
    return (field == Field::kCode || field == Field::kSign) && formats::field_count<F>(field) >= kChunk;
  }

  static constexpr int bits(Field field) { return formats::field_width<F>(field) * formats::field_count<F>(field); }

  static constexpr int bits_before(Field field) {
    int bit = 0;
    for (const Field before : {Field::kScale, Field::kMinScale, Field::kGroupScale, Field::kGroupMin, Field::kSign}) {
      if (before == field) break;
      bit += bits(before);
    }
    return bit;
  }

  static constexpr int kBytes = (bits_before(Field::kCode) + bits(Field::kCode)) / 8;
  static constexpr int kShortBytes = kBytes % 4;
  static constexpr int kWholeWords = kBytes / 4;
  static_assert(has_planes(Field::kCode) && (kShortBytes == 0 || kShortBytes * 8 == bits(Field::kScale)));

  /// The bit at which a field starts, counted from the first whole word.
  static constexpr int start(Field field) { return bits_before(field) - kShortBytes * 8; }
};

}  // namespace nybble::cpu
