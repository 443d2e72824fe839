// Norms along the last axis of an F32 tensor. A gain or bias may be left out.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// x / sqrt(mean(x^2) + epsilon) * gain.
Tensor rms_norm(const Tensor& x, const Tensor& gain = {}, float epsilon = 1e-5F);

/// (x - mean(x)) / sqrt(variance(x) + epsilon) * gain + bias.
Tensor layer_norm(const Tensor& x, const Tensor& gain = {}, const Tensor& bias = {}, float epsilon = 1e-5F);

/// x / max(sqrt(sum(x^2)), epsilon).
Tensor l2_norm(const Tensor& x, float epsilon = 1e-12F);

/// `layer_norm` of each group of consecutive channels of x [batch, channels, ...], over all their elements. A group has
/// channels / groups of them, rounded up, and the last has what is left.
Tensor group_norm(const Tensor& x, int64_t groups, float epsilon = 1e-5F);

}  // namespace nybble
