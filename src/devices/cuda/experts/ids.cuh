#pragma once

#include "devices/cuda/kernel.cuh"
#include "graph/operand.h"

namespace nybble::cuda {

/// Entry `choice` of I32 `ids` [tokens, used]. If it names no expert, the run fails and it is negative.
__device__ inline int expert_of(const Operand& ids, unsigned choice, int64_t experts, Fault* fault) {
  const auto used = static_cast<unsigned>(ids.sizes[3]);
  const int id = *reinterpret_cast<const int*>(ids.row(0, 0, choice / used) + choice % used * ids.strides[3]);
  return check_index(fault, "expert_linear", id, experts) ? id : -1;
}

}  // namespace nybble::cuda
