#pragma once

#include <cstddef>
#include <cstdint>

#include "nybble/type.h"

namespace nybble::cpu {

/// y[token][row] = the sum over k of x[token][k] * panel[k][row], for one panel's rows. Each result is one chain of
/// multiply-adds in the order of k, so it does not depend on how a caller cuts up the tokens or the depth.
struct FloatProduct {
  Type type;  ///< The panel's: F32, F16 or BF16.
  const std::byte* panel;
  int64_t panel_stride;  ///< Bytes from one k to the next.
  int64_t depth;
  const float* x;
  int64_t x_stride;
  int64_t tokens;
  float* y;
  int64_t y_stride;
  bool continues;             ///< Whether the chains start from y rather than from zero.
  const std::byte* upcoming;  ///< As many consecutive bytes as the panel has, to fetch meanwhile. Any address will do.
};

struct FloatKernels {
  int panel_rows;
  /// Makes a panel of up to `panel_rows` rows that lie `stride` bytes apart. The last row fills it up.
  void (*interleave)(Type type, const std::byte* from, int64_t stride, int rows, int64_t depth, std::byte* panel);
  void (*multiply)(const FloatProduct& product);
};

}  // namespace nybble::cpu
