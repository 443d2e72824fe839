#include "rules/rule.h"

#include "formats/rounding.h"

namespace nybble::ggml {

Tensor with_rank(const Tensor& tensor, int rank) {
  if (!tensor || tensor.shape().rank() == rank) return tensor;
  const Shape shape(std::span(tensor.shape().padded()).last(rank));
  require(shape.padded() == tensor.shape().padded(), "{} has more than {} axes", tensor, rank);
  return tensor.as_strided(shape, tensor.strides());
}

bool is_cache_format(Type type) {
  return formats::with_format<formats::Rounded>(type, [](auto /*format*/) {});
}

void require_hosts_rounding(Type from, Type to) {
  require(from == to || !is_quantized(to) || is_cache_format(to), "quantizing to {} is left to the host", to);
}

Tensor Call::f32(int index) const {
  const Tensor given = (*this)[index];
  require(!is_integer(given.type()), "{} does not take {}", ggml_op_desc(&node), given);
  return cast(given, Type::F32);
}

}  // namespace nybble::ggml
