// Matrix products. Sums accumulate in F32 or in exact integers, and results are F32.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// x [..., tokens, inputs] times the transpose of `weight` [..., outputs, inputs], plus `bias`. The weight may be in
/// any format. Each of its leading sizes divides x's, and one of its matrices serves that many consecutive ones of x.
Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias = {});

/// a [..., m, k] times b [..., k, n].
Tensor matmul(const Tensor& a, const Tensor& b);

/// A mixture of experts' product. Each token of x [tokens, 1 or used, inputs] goes through the matrices of `weights`
/// [experts, outputs, inputs] that I32 `ids` [tokens, used] name, plus those rows of `biases` [experts, outputs]. The
/// result is [tokens, used, outputs]. The weights may be in any format. An id that names no expert fails the run.
Tensor expert_linear(const Tensor& x, const Tensor& weights, const Tensor& ids, const Tensor& biases = {});

/// x + get_rows(table, indices), whose shapes must be equal.
Tensor add_rows(const Tensor& x, const Tensor& table, const Tensor& indices);

/// The sum of the outer products of the rows of a [..., count, m] and b [..., count, n], which is [..., m, n]. Either
/// may be in any format. Leading sizes are as in `linear`, with `b` as the weight.
Tensor sum_of_outer(const Tensor& a, const Tensor& b);

/// The x for which `lower` [..., n, n] times x is `right` [..., n, columns]. Only the lower triangle is used.
Tensor solve_triangular(const Tensor& lower, const Tensor& right);

}  // namespace nybble
