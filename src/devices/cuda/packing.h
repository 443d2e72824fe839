// Weights in the tile order that the product kernels read; see tiles.h.
#pragma once

#include "devices/cuda/context.h"

namespace nybble::cuda {

/// Nothing for a type that is not packed.
std::optional<int64_t> packed_bytes(Type type, int64_t rows, int64_t width);

/// Rows of a packed weight, and the same rows on the device in the layout of files. They start at a multiple of 16.
struct Piece {
  Operand weight;
  int64_t first_row = 0;
  int64_t rows = 0;
  std::byte* plain = nullptr;
};

void pack(const Context& context, const Piece& piece);
void unpack(const Context& context, const Piece& piece);

}  // namespace nybble::cuda
