// Element-wise operations. They take F32, F16, BF16 and I32, broadcast as NumPy does, and compute in F32.
// The result has the first argument's type, or F32 if that is I32. A chain of them runs as one pass.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

Tensor operator+(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& a, const Tensor& b);
Tensor operator*(const Tensor& a, const Tensor& b);
Tensor operator/(const Tensor& a, const Tensor& b);
Tensor operator-(const Tensor& x);

/// x * factor + bias.
Tensor scale(const Tensor& x, float factor, float bias = 0);
inline Tensor operator+(const Tensor& x, float bias) { return scale(x, 1, bias); }
inline Tensor operator-(const Tensor& x, float bias) { return scale(x, 1, -bias); }
inline Tensor operator*(const Tensor& x, float factor) { return scale(x, factor); }
inline Tensor operator*(float factor, const Tensor& x) { return scale(x, factor); }
inline Tensor operator/(const Tensor& x, float divisor) { return scale(x, 1 / divisor); }
Tensor clamp(const Tensor& x, float low, float high);

Tensor abs(const Tensor& x);
Tensor sign(const Tensor& x);
/// 1 where x is positive, else 0.
Tensor step(const Tensor& x);
Tensor floor(const Tensor& x);
Tensor ceil(const Tensor& x);
/// Halves go away from zero.
Tensor round(const Tensor& x);
Tensor trunc(const Tensor& x);
Tensor square(const Tensor& x);
Tensor sqrt(const Tensor& x);
Tensor exp(const Tensor& x);
Tensor expm1(const Tensor& x);
Tensor log(const Tensor& x);
Tensor sin(const Tensor& x);
Tensor cos(const Tensor& x);
Tensor tanh(const Tensor& x);

Tensor relu(const Tensor& x);
Tensor leaky_relu(const Tensor& x, float slope);
Tensor elu(const Tensor& x);
Tensor sigmoid(const Tensor& x);
Tensor hard_sigmoid(const Tensor& x);
Tensor hard_swish(const Tensor& x);
Tensor softplus(const Tensor& x);
/// x * sigmoid(sharpness * x).
Tensor silu(const Tensor& x, float sharpness = 1);
/// The tanh approximation.
Tensor gelu(const Tensor& x);
Tensor gelu_erf(const Tensor& x);
inline Tensor gelu_quick(const Tensor& x) { return silu(x, 1.702F); }
/// beta * x, plus alpha_positive * x^2 where x is positive, else alpha_negative * (expm1(min(x, epsilon)) - x).
Tensor xielu(const Tensor& x, float alpha_negative, float alpha_positive, float beta, float epsilon);

}  // namespace nybble
