#pragma once

#include "devices/cuda/elements.cuh"
#include "devices/cuda/tiles.h"

namespace nybble::cuda {

/// Reads the numbers of one row of a packed matrix.
template <class F>
class PackedRow {
 public:
  __device__ PackedRow(const Matrix& matrix, int64_t row, int64_t first_tile = 0)
      : strip_(matrix.tile(row / kStripRows, 0) + first_tile * T::kBytes),
        down_(static_cast<unsigned>(row) % kStripRows) {}

  /// The number of a field that covers weight `k`.
  template <Field field>
  __device__ __forceinline__ uint32_t number(int64_t k) const {
    constexpr int kWidth = T::width(field);
    constexpr bool kIsShared = T::is_shared(field);
    const std::byte* tile = strip_ + static_cast<uint64_t>(k) / T::kDepth * T::kBytes;
    const unsigned across = static_cast<unsigned>(k) % T::kDepth;
    if constexpr (kWidth == 0) {
      return 0;
    } else if constexpr (kIsShared) {
      return reinterpret_cast<const uint16_t*>(tile + T::scale_offset(down_, across))[field == Field::kMinScale];
    } else {
      constexpr int kStart = T::start(field);
      constexpr int kUnitBits = T::unit_bits(field);
      constexpr int kSpan = T::span(field);
      const int first = kStart + (across / kSlice * 2 + down_ / 8) * kUnitBits;
      // Four narrow codes share their words. Finding those from the first of them lets the compiler see that.
      constexpr bool kSharesWords = field == Field::kCode && F::kCodeSpan == 1 && kWidth <= 8;
      const unsigned index = across % kUnit / kSpan;
      const Bits where = T::locate_from(first, field, kWidth, kSharesWords ? index & ~3U : index);
      const unsigned further = kSharesWords ? T::locate_from(0, field, kWidth, index & 3).pieces[0].first : 0;
      const int lane = down_ % 8 * 4 + across % kSlice / kUnit;
      return joined_pieces(where, [&](unsigned bit, int width) {
        // Units of whole words leave no number across two of them.
        if constexpr (field == Field::kCode && F::kCodeSpan == 1) {
          return *reinterpret_cast<const uint32_t*>(tile + T::offset(lane, bit / 32 * 4)) >> bit % 32 >> further;
        } else {
          return bits_from(bit, width, [&](int byte) { return static_cast<uint8_t>(tile[T::offset(lane, byte)]); });
        }
      });
    }
  }

 private:
  using T = Tile<F>;

  const std::byte* strip_;
  unsigned down_;
};

}  // namespace nybble::cuda
