#pragma once

#include "devices/cuda/tiles.h"

namespace nybble::cuda {

/// Reads the numbers of one row of a packed matrix.
template <class F>
struct PackedRow {
  const Matrix& matrix;
  int64_t row;

  struct Payload {
    const std::byte* tile;
    int lane;
    __device__ uint8_t operator[](int byte) const { return static_cast<uint8_t>(tile[Tile<F>::offset(lane, byte)]); }
  };

  /// The number of a field that covers weight `k`.
  __device__ __forceinline__ uint32_t operator()(Field field, int64_t k) const {
    using T = Tile<F>;
    if (T::width(field) == 0) return 0;
    const std::byte* tile = matrix.tile(row / kStripRows, k / T::kDepth);
    const unsigned across = static_cast<unsigned>(k) % T::kDepth;
    const unsigned down = static_cast<unsigned>(row) % kStripRows;
    if (T::is_shared(field))
      return reinterpret_cast<const uint16_t*>(tile + T::scale_offset(down, across))[field == Field::kMinScale];
    const Payload payload{tile, static_cast<int>(down % 8 * 4 + across % kSlice / kUnit)};
    return T::locate(field, across / kSlice * 2 + down / 8, across % kUnit / T::span(field)).read(payload);
  }
};

}  // namespace nybble::cuda
