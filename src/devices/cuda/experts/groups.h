// Choices of experts are sorted into groups on the device, so that an expert's weights are read once for a whole group.
#pragma once

#include "devices/cuda/batch/batch.h"
#include "devices/cuda/streaming/experts.h"

namespace nybble::cuda {

class Groups {
 public:
  /// For `products` whose matrices are stacks of `experts`, and whose outputs are one expert's.
  Groups(const Context& context, int64_t experts, int64_t choices, std::span<const BoundProjection> products,
         Scratch& scratch);

  /// `ids` is I32 [tokens, used].
  void sort(const Operand& ids) const;
  /// The input has a row for each token or for each choice, and the result one for each choice.
  void multiply(const BoundProjection& product) const;

 private:
  const Context& context_;
  SortedChoices sorted_;
  int* places_ = nullptr;
  Halves inputs_;
};

}  // namespace nybble::cuda
