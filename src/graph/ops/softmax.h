#pragma once

#include "graph/operation.h"
#include "nybble/operations/reductions.h"

namespace nybble {

/// `x` and the sinks are contiguous F32, and rows may have any length. Each row of the mask is contiguous, and row
/// (i0, head, i2) of `x` uses the mask's row with those indices modulo its sizes. The slope is `alibi_slope`'s.
struct Softmax : SoftmaxOptions {
  Tensor x;

  static std::string name() { return "softmax"; }
  std::vector<Tensor> inputs() const { return {x, mask, sinks}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
