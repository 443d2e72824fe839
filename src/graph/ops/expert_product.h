#pragma once

#include "graph/operation.h"

namespace nybble {

/// `expert_linear` without its bias: row `slot` of token t is x[t, slot] times the transpose of weights[ids[t, slot]].
/// The result is F32 [tokens, used, outputs]. An id that names no expert fails the run, and one may come twice.
struct ExpertProduct {
  Tensor x;        ///< Contiguous F32 [tokens, 1 or used, inputs].
  Tensor weights;  ///< Contiguous [experts, outputs, inputs] in any format, of either layout.
  Tensor ids;      ///< I32 [tokens, used], which may be strided.

  int64_t experts() const { return weights.shape()[-3]; }

  static std::string name() { return "expert_linear"; }
  std::vector<Tensor> inputs() const { return {x, weights, ids}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
