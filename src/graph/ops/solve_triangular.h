#pragma once

#include "graph/operation.h"

namespace nybble {

/// Forward substitution. Both are contiguous F32 with the same leading sizes, and the result is shaped like `right`.
struct SolveTriangular {
  Tensor lower;  ///< [..., n, n]. What is above the diagonal is never used.
  Tensor right;  ///< [..., n, columns]

  static std::string name() { return "solve_triangular"; }
  std::vector<Tensor> inputs() const { return {lower, right}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
