// Gated activations: a function of `gate`, times `up`. Each computes in F32 and rounds once, to the type of `gate`.
// Where both are halves of one tensor, pass two slices of it.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// relu(gate) * up.
Tensor reglu(const Tensor& gate, const Tensor& up);
/// gelu(gate) * up.
Tensor geglu(const Tensor& gate, const Tensor& up);
/// gelu_erf(gate) * up.
Tensor geglu_erf(const Tensor& gate, const Tensor& up);
/// gelu_quick(gate) * up.
Tensor geglu_quick(const Tensor& gate, const Tensor& up);
/// silu(gate) * up.
Tensor swiglu(const Tensor& gate, const Tensor& up);
/// silu(min(gate, limit), sharpness) * (clamp(up, -limit, limit) + bias). gpt-oss has 7, 1.702 and 1.
Tensor swiglu_clamped(const Tensor& gate, const Tensor& up, float limit, float sharpness = 1, float bias = 0);

}  // namespace nybble
