#pragma once

#include "graph/operation.h"

namespace nybble {

/// A norm of each row of F32 `x`. The public operations leave the gain and bias to Maps, and fusion puts them here
/// when they are constant, contiguous F32 rows.
struct Norm {
  Tensor x;
  bool centered = false;  ///< Whether the mean is subtracted first.
  float epsilon = 0;
  Tensor gain;
  Tensor bias;

  std::string name() const { return centered ? "layer_norm" : "rms_norm"; }
  std::vector<Tensor> inputs() const { return {x, gain, bias}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
