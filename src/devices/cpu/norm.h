#pragma once

#include "devices/cpu/vector/rows.h"
#include "graph/memory.h"
#include "graph/ops/norm.h"

namespace nybble::cpu {

inline RowKernels::Normalization normalization(const Norm& norm, const Memory& memory) {
  return {norm.centered, norm.epsilon, memory[norm.gain].as<const float>(), memory[norm.bias].as<const float>()};
}

}  // namespace nybble::cpu
