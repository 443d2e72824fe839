#pragma once

#include "graph/operation.h"

namespace nybble {

/// `linear` without its bias. `x` is F32, F16 or BF16, and either tensor may be strided. If the weight is one of
/// `Device::weight`, it is a matrix and `x` is contiguous F32, so that the product can always be a Projection.
struct Product {
  Tensor x;
  Tensor weight;

  static std::string name() { return "linear"; }
  std::vector<Tensor> inputs() const { return {x, weight}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
