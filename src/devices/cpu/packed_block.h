// How the CPU keeps a block format. A block becomes a string of 32-bit words with the same bits in another order, and
// a panel holds several rows' strings word by word, so one vector load gives the same word of as many rows as it has
// lanes. The last word of a block may have only one or two bytes.
#pragma once

#include <bit>

#include "formats/format.h"

namespace nybble::cpu {

/// The weights whose codes fill whole words.
inline constexpr int kChunk = 32;
/// The weights that one lane of a dot-product instruction takes, a byte each.
inline constexpr int kQuad = 4;
inline constexpr int kQuads = kChunk / kQuad;

/// Some of the bits of each code of a chunk. A quad's four codes lie at the same place in the four bytes of a word.
struct Plane {
  int first_bit;  ///< Of the code; also the plane's first word in its chunk.
  int width;      ///< 1, 2, 4 or 8, or 0 if there is no such plane.

  constexpr int word(int quad) const { return first_bit + quad % width; }
  constexpr int shift(int quad) const { return quad / width * width; }
  constexpr uint32_t mask() const { return ((1U << width) - 1) * 0x01010101U; }
};

template <class F>
struct PackedBlock {
  using Field = formats::Field;

  /// Codebook formats keep their codes as the other fields are kept: one number after another.
  static constexpr bool kHasPlanes = F::kFamily != formats::Family::kCodebook;
  static constexpr int kCodeWidth = formats::field_width<F>(Field::kCode);
  static constexpr Plane kLow{0, std::bit_floor(unsigned{kCodeWidth})};
  static constexpr Plane kHigh{kLow.width, kCodeWidth - kLow.width};

  static constexpr int bits(Field field) { return formats::field_width<F>(field) * formats::field_count<F>(field); }

  /// The bit at which a field starts.
  static constexpr int start(Field field) {
    int bit = 0;
    for (const Field before : {Field::kCode, Field::kSign, Field::kGroupScale, Field::kGroupMin, Field::kScale}) {
      if (before == field) break;
      bit += bits(before);
    }
    return bit;
  }

  static constexpr int kBytes = (start(Field::kMinScale) + bits(Field::kMinScale) + 7) / 8;
  static constexpr int kWholeWords = kBytes / 4;
  static constexpr int kLastBytes = kBytes % 4;
  static_assert(kLastBytes < 3 && (!kHasPlanes || std::popcount(unsigned{kHigh.width}) <= 1));
};

}  // namespace nybble::cpu
