#include "rules/rule.h"

namespace nybble::ggml {

Tensor with_rank(const Tensor& tensor, int rank) {
  if (!tensor || tensor.shape().rank() == rank) return tensor;
  const Shape shape(std::span(tensor.shape().padded()).last(rank));
  require(shape.padded() == tensor.shape().padded(), "{} has more than {} axes", tensor, rank);
  return tensor.as_strided(shape, tensor.strides());
}

Tensor Call::f32(int index) const {
  const Tensor given = (*this)[index];
  require(!is_integer(given.type()), "{} does not take {}", ggml_op_desc(&node), given);
  return cast(given, Type::F32);
}

}  // namespace nybble::ggml
