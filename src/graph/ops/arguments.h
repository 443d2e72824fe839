// How operations bring their arguments into the one form that kernels take. Each costs nothing if it is in that form.
#pragma once

#include "graph/node.h"
#include "nybble/operations/copies.h"

namespace nybble {

inline Tensor with_contiguous_rows(const Tensor& tensor) { return has_contiguous_rows(tensor) ? tensor : copy(tensor); }

/// Throws in the operation's name unless the tensor holds floats.
inline Tensor as_f32(std::string_view operation, const Tensor& tensor) {
  require(tensor && is_float(tensor.type()), "{}: takes F32, F16 or BF16, not {}", operation, tensor);
  return cast(tensor, Type::F32);
}

inline Tensor as_contiguous_f32(std::string_view operation, const Tensor& tensor) {
  return contiguous(as_f32(operation, tensor));
}

/// The first `count` sizes of `shape`, followed by `more`.
inline Shape leading(const Shape& shape, int count, const std::vector<int64_t>& more = {}) {
  std::vector<int64_t> sizes(shape.begin(), shape.begin() + count);
  for (const int64_t size : more) sizes.push_back(size);
  return Shape(sizes);
}

/// A view with one more axis, of size 1, at the end.
inline Tensor with_unit_axis(const Tensor& tensor) {
  const Axes& strides = tensor.strides();
  return tensor.as_strided(leading(tensor.shape(), tensor.shape().rank(), {1}),
                           {strides[1], strides[2], strides[3], info(tensor.type()).block_bytes});
}

}  // namespace nybble
