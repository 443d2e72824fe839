#include "graph/ops/product.h"

#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/products.h"

namespace nybble {

Tensor linear(const Tensor& x, const Tensor& weight, const Tensor& bias) {
  const Shape& in = x.shape();
  const Shape& by = weight.shape();
  require(is_float(x.type()) && (is_float(weight.type()) || is_quantized(weight.type())),
          "linear: cannot multiply {} by {}", x, weight);
  require(in.rank() >= 1 && by.rank() >= 2 && in[-1] == by[-1],
          "linear: the rows of {} and of the weight {} differ in length", x, weight);
  require(divides(by[-3], in[-3]) && divides(by[-4], in[-4]),
          "linear: the leading sizes of the weight {} do not divide those of {}", weight, x);
  const bool is_weight = weight.node().kind == Node::Kind::kWeight;
  require(!is_weight || by.rank() == 2, "linear: {} is a stack of weights; make it with Device::array", weight);
  const Shape shape = in.with(-1, by[-2]);
  require(!bias || broadcast_shapes("linear", shape, bias.shape()) == shape,
          "linear: the bias {} does not fit the result {}", bias, shape);
  const Tensor y =
      computed(Operation(Product{is_weight ? contiguous(cast(x, Type::F32)) : x, weight}), Type::F32, shape, weight);
  return bias ? y + bias : y;
}

Tensor matmul(const Tensor& a, const Tensor& b) {
  require(b.shape().rank() >= 2 && a.shape()[-1] == b.shape()[-2], "matmul: cannot multiply {} by {}", a, b);
  const Shape stacks = broadcast_shapes("matmul", a.shape().with(-1, 1), b.shape().with(-1, 1).with(-2, 1));
  return linear(b.shape().rank() == 2 ? a : a.broadcast_to(stacks.with(-1, a.shape()[-1])), b.transpose());
}

void Product::define(const Memory& memory, const Operand& result) const {
  const Operand in = memory[x];
  const Operand by = memory[weight];
  for (int64_t i0 = 0; i0 < result.sizes[0]; ++i0) {
    for (int64_t i1 = 0; i1 < result.sizes[1]; ++i1) {
      std::vector<float64::Row> tokens(result.sizes[2]);
      for (int64_t t = 0; t < std::ssize(tokens); ++t) tokens[t] = float64::read_row(in, {i0, i1, t});
      for (int64_t n = 0; n < result.sizes[3]; ++n) {
        const float64::Row row =
            float64::read_row(by, {i0 / (in.sizes[0] / by.sizes[0]), i1 / (in.sizes[1] / by.sizes[1]), n});
        for (int64_t t = 0; t < std::ssize(tokens); ++t) {
          reinterpret_cast<float*>(result.row(i0, i1, t))[n] = static_cast<float>(float64::dot(tokens[t], row));
        }
      }
    }
  }
}

}  // namespace nybble
