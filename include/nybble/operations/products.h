// Matrix products. Sums accumulate in F32 or in exact integers, and results are F32.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// x [..., tokens, inputs] times the transpose of `weight` [..., outputs, inputs], plus `bias`. The weight may be in
/// any format. Each of its leading sizes divides x's, and one of its matrices serves that many consecutive ones of x.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// a [..., m, k] times b [..., k, n].
Tensor matmul(const Tensor& a, const Tensor& b);

}  // namespace nybble
