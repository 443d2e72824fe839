// Optimizer steps. Each updates F32 tensors of one shape in place, as `assign` does, and returns the written weights.
// The settings are a tensor, so that one plan serves while they change.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// Gradient descent. `settings` is F32 [2]: the learning rate and the weight decay.
Tensor sgd_step(const Tensor& weights, const Tensor& gradient, const Tensor& settings);

/// AdamW, which also updates the running means of the gradient and of its square. `settings` is F32 [7]: the learning
/// rate, beta1, beta2, epsilon, the weight decay, 1 / (1 - beta1^step) and 1 / (1 - beta2^step).
Tensor adamw_step(const Tensor& weights, const Tensor& gradient, const Tensor& mean, const Tensor& mean_square,
                  const Tensor& settings);

}  // namespace nybble
