#pragma once

#include "graph/operation.h"
#include "nybble/operations/attention.h"

namespace nybble {

/// `x` may be strided. The rotation's tensors are contiguous.
struct Rope {
  Tensor x;
  Rotation rotation;
  Pairing pairing = Pairing::kAdjacent;

  int64_t head_size() const { return x.shape()[-1]; }
  int64_t pairs() const { return rotation.cos.shape()[-1]; }

  static std::string name() { return "rope"; }
  std::vector<Tensor> inputs() const { return {x, rotation.cos, rotation.sin}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
