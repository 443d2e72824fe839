#pragma once

#include <unordered_map>

#include "graph/operand.h"
#include "nybble/tensor.h"

namespace nybble {

/// Where the tensors of one plan lie.
struct Memory {
  /// Every tensor that owns memory starts at a multiple of this.
  static constexpr int64_t kAlignment = 256;

  std::byte* arena = nullptr;
  std::unordered_map<const Node*, int64_t> offsets;

  /// An empty operand for no tensor.
  Operand operator[](const Tensor& tensor) const;
};

}  // namespace nybble
