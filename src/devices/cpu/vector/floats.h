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
  bool continues;  ///< Whether the chains start from y rather than from zero.
  /// What to fetch meanwhile: for each k, as many bytes as the panel has for it. Any address will do.
  const std::byte* upcoming;
  int64_t upcoming_stride;
};

struct FloatKernels {
  int panel_rows;
  /// Makes a panel of up to `panel_rows` rows that lie `stride` bytes apart. The last row fills it up.
  void (*interleave)(Type type, const std::byte* from, int64_t stride, int rows, int64_t depth, std::byte* panel);
  void (*multiply)(const FloatProduct& product);
  /// The same bits as `interleave` and then `multiply`, in one pass. The panel is still `panel_rows` rows of F16, which
  /// lie `panel_stride` bytes apart, and the depth is a multiple of eight.
  void (*multiply_rows)(const FloatProduct& product);
  int most_row_tokens;  ///< What that takes. None, where it would gain nothing.
  /// Whether this processor multiplies pairs of BF16 faster than it does floats.
  bool (*prefers_pairs)();
  /// If so: each 32 bits of the panel and of x are such a pair, and a k.
  void (*multiply_pairs)(FloatProduct product);
};

}  // namespace nybble::cpu
