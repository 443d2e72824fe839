#pragma once

#include "graph/operation.h"

namespace nybble {

/// `full` and `arange`. The result is contiguous F32, F16, BF16 or I32, and a vector unless the step is zero.
struct Generate {
  double start = 0;
  double step = 0;

  /// Element `index`, before it is converted as `cast` converts.
  constexpr double at(int64_t index) const { return step == 0 ? start : start + step * static_cast<double>(index); }

  std::string name() const { return step == 0 ? "full" : "arange"; }
  static std::vector<Tensor> inputs() { return {}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
