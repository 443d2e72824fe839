// Operations over whole rows. Unless it says otherwise, each takes F32, F16 or BF16 and works along the last axis, and
// gives F32 values or I32 indices. In every order NaN is the greatest value, and of equal values the first comes first.
#pragma once

#include "nybble/tensor.h"

namespace nybble {

/// The sum of all elements, with no axes.
Tensor sum(const Tensor& x);
/// The sums along one axis, which stays with size 1.
Tensor sum(const Tensor& x, int axis);
/// The mean of all elements, with no axes.
Tensor mean(const Tensor& x);
/// The means along one axis, which stays with size 1.
Tensor mean(const Tensor& x, int axis);
/// The sum of each element and those before it.
Tensor cumsum(const Tensor& x);
/// In how many places two I32 tensors of one shape are equal: I64 with no axes.
Tensor count_equal(const Tensor& a, const Tensor& b);

/// The index of each row's greatest element. The last axis goes.
Tensor argmax(const Tensor& x);

enum class Direction : uint8_t { kAscending, kDescending };

/// The indices that would sort each row.
Tensor argsort(const Tensor& x, Direction direction = Direction::kAscending);
/// The indices [..., k] of each row's `k` greatest elements, the greatest first.
Tensor top_k(const Tensor& x, int64_t k);

struct SoftmaxOptions {
  float scale = 1;
  Tensor mask;         ///< F16 or F32 [..., heads, rows, width], added after scaling. Leading axes repeat as needed.
  float max_bias = 0;  ///< If positive, ALiBi: the mask is multiplied by each head's slope.
  Tensor sinks;        ///< [heads]: one more score for each head, whose share is dropped.
};

/// The softmax of each row of x [..., heads, rows, width]. A row that is minus infinity throughout gives zeros.
Tensor softmax(const Tensor& x, const SoftmaxOptions& options = {});

}  // namespace nybble
