// The layout of packed weights, derived from a format's fields.
//
// A matrix is cut into strips of 16 rows, and a strip into tiles that are one or two slices of 128 weights deep. A tile
// is what one warp multiplies with tensor cores. Lane 4g + t owns, of rows g and g + 8 of each slice, the 32 weights
// from 32t on. That is a unit, and the lane's payload is the codes of its units and then their other numbers. Payloads
// are interleaved in pieces of 16, 8, 4, 2 and 1 bytes, so that every load is coalesced. Scales that several units
// share follow the payloads. A tile takes exactly the bytes that its blocks take in a file.
//
// After the last strip comes one byte for each row: the exponent of a power of two that the row is divided by on its
// way to F16, so that no weight overflows or loses precision there.
#pragma once

#include "base/arithmetic.h"
#include "formats/formats.h"
#include "graph/operand.h"

namespace nybble::cuda {

using formats::Bits;
using formats::Field;

inline constexpr int kStripRows = 16;
inline constexpr int kSlice = 128;
inline constexpr int kUnit = 32;

/// F16 and BF16, as formats whose code is the whole weight.
template <Type type>
struct SixteenBits : formats::Format<type, 1, 2> {
  static constexpr Bits scale_bits(int /*index*/) { return {}; }
  static constexpr Bits code_bits(int /*index*/) { return formats::half_at(0); }
};

using PackedFormats =
    decltype(std::tuple_cat(formats::All{}, std::tuple<SixteenBits<Type::F16>, SixteenBits<Type::BF16>>{}));

template <class F, class... List>
constexpr int format_number(std::tuple<List...> /*list*/) {
  int before = 0;
  std::ignore = ((std::is_same_v<F, List> || (++before, false)) || ...);
  return before;
}

template <class F>
struct Tile {
  static constexpr int width(Field field) { return formats::field_width<F>(field); }
  static constexpr int span(Field field) { return formats::field_span<F>(field); }

  static constexpr int kCodeBits = width(Field::kCode);
  static constexpr bool kIsFloat = kCodeBits == 16;
  /// One slice of wide codes is already as many bytes as two of narrow ones.
  static constexpr int kSlices = kCodeBits / F::kCodeSpan >= 8 ? 1 : 2;
  static constexpr int kDepth = kSlices * kSlice;
  static constexpr int kUnits = 2 * kSlices;

  static constexpr bool is_shared(Field field) { return span(field) > kUnit; }
  /// How many numbers of a field a unit has to itself.
  static constexpr int per_unit(Field field) { return width(field) == 0 || is_shared(field) ? 0 : kUnit / span(field); }
  static constexpr int unit_bits(Field field) { return per_unit(field) * width(field); }

  /// The payload's bits before a field's.
  static constexpr int start(Field field) {
    constexpr std::array kOrder = {Field::kCode,       Field::kScale,    Field::kMinScale,
                                   Field::kGroupScale, Field::kGroupMin, Field::kSign};
    int bits = 0;
    for (int i = 0; kOrder[i] != field; ++i) bits += kUnits * unit_bits(kOrder[i]);
    return bits;
  }

  static constexpr int kPayloadBytes = (start(Field::kSign) + kUnits * unit_bits(Field::kSign)) / 8;
  static constexpr int kScalesPerRow = !kIsFloat && is_shared(Field::kScale) ? kDepth / F::kScaleSpan : 0;
  static constexpr int kScaleBytes = (width(Field::kScale) + width(Field::kMinScale)) / 8;
  static constexpr int kBytes = 32 * kPayloadBytes + kStripRows * kScalesPerRow * kScaleBytes;

  /// Integer codes are cut into at most two planes whose widths are powers of two.
  static constexpr int kLowBits = static_cast<int>(std::bit_floor(static_cast<unsigned>(kCodeBits)));
  static constexpr int kHighBits = kCodeBits - kLowBits;

  /// Where a payload keeps number `index` of a unit's field. Unit 2s + h is row g + 8h of slice s.
  static constexpr Bits locate(Field field, int unit, int index) {
    return locate_from(start(field) + unit * unit_bits(field), field, width(field), index);
  }
  /// The same, given the unit's first bit and the field's width, which are slow to work out at run time.
  static constexpr Bits locate_from(int first, Field field, int bits, int index) {
    if (field != Field::kCode || F::kFamily != formats::Family::kInteger)
      return formats::bits(0, first + index * bits, bits);
    const Bits low = in_plane(first, kLowBits, index);
    if constexpr (kHighBits == 0)
      return low;
    else
      return low + in_plane(first + kUnit * kLowBits, kHighBits, index);
  }

  /// Where a tile keeps byte `byte` of a lane's payload.
  static constexpr int offset(int lane, int byte) {
    // The pieces after those of 16 bytes are the binary digits of what is left.
    const int unlike = byte ^ kPayloadBytes;
    const int piece = unlike >= 16 ? 16 : (unlike >= 8 ? 8 : (unlike >= 4 ? 4 : (unlike >= 2 ? 2 : 1)));
    return 32 * (byte & -piece) + lane * piece + (byte & (piece - 1));
  }

  /// Where a tile keeps the shared scale, and after it the min's, of weight `k` of a row.
  static constexpr int scale_offset(int row, int k) {
    return 32 * kPayloadBytes + (row * kScalesPerRow + k / F::kScaleSpan) * kScaleBytes;
  }

 private:
  /// Neighbours lie 16 bits apart, and the next two 8 bits above them. So one mask makes a pair of halves of two codes,
  /// and another makes bytes of four.
  static constexpr Bits in_plane(int first, int bits, int index) {
    if (bits == 16) return formats::bits(0, first + index * bits, bits);
    const int before = index / 4 * bits;
    return formats::bits(0, first + before / 8 * 32 + before % 8 + index % 2 * 16 + index / 2 % 2 * 8, bits);
  }
};

/// A packed matrix, with its format's sizes as data.
struct Matrix {
  std::byte* tiles = nullptr;
  int64_t rows = 0;
  int across = 0;  ///< Tiles in a strip.
  int slices = 0;  ///< In a tile.
  int tile_bytes = 0;
  int format = 0;  ///< Its place in PackedFormats.
  Type type = Type::F16;

  Matrix() = default;
  /// Its tiles have no bytes if the type is not packed.
  Matrix(Type weight_type, int64_t row_count, int64_t width, std::byte* data = nullptr)
      : tiles(data), rows(row_count), type(weight_type) {
    formats::with_format<PackedFormats>(type, [&]<class F>(F /*format*/) {
      across = static_cast<int>(ceil_div(width, Tile<F>::kDepth));
      format = format_number<F>(PackedFormats{});
      slices = Tile<F>::kSlices;
      tile_bytes = Tile<F>::kBytes;
    });
  }
  explicit Matrix(const Operand& weight) : Matrix(weight.type, weight.rows(), weight.sizes[3], weight.data) {}

  constexpr int64_t strips() const { return ceil_div(rows, kStripRows); }
  constexpr int64_t strip_bytes() const { return int64_t{across} * tile_bytes; }
  constexpr int64_t bytes() const { return strips() * (strip_bytes() + kStripRows); }
  constexpr std::byte* tile(int64_t strip, int64_t index) const {
    return tiles + (strip * across + index) * tile_bytes;
  }
  /// Biased as a float's are.
  constexpr uint8_t* exponents() const { return static_cast<uint8_t*>(static_cast<void*>(tile(strips(), 0))); }
};

}  // namespace nybble::cuda
