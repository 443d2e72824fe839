#pragma once

#include "devices/cuda/moves.h"
#include "devices/cuda/sweep.cuh"

namespace nybble::cuda {

/// Null, and the run fails, if an index chooses a row that does not exist.
__device__ inline std::byte* row_of(const Destination& to, RowIndex at) {
  if (const Operand& indices = to.indices) {
    const auto repeat = [&](int axis) { return indices.sizes[axis + 1] == 1 ? 0 : at[axis] % indices.sizes[axis + 1]; };
    at[2] = load_index(indices.type, indices.row(0, repeat(0), repeat(1)) + at[2] * indices.strides[3]);
    if (!check_index(to.fault, "set_rows", at[2], to.places)) return nullptr;
  }
  return row_of(to.rows, at);
}

}  // namespace nybble::cuda
