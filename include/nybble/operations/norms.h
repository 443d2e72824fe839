// Norms along the last axis of an F32 tensor. A gain or bias may be left out.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// x / sqrt(mean(x^2) + epsilon) * gain.
Tensor rms_norm(const Tensor& x, const Tensor& gain = {}, float epsilon = 1e-5F);

/// (x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias.
Tensor layer_norm(const Tensor& x, const Tensor& gain = {}, const Tensor& bias = {}, float epsilon = 1e-5F);

}  // namespace nybble
