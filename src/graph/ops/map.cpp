#include "graph/ops/map.h"

#include <cstring>

#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"

namespace nybble {
namespace {

bool is_number(Type type) { return is_float(type) || type == Type::I32; }

Tensor apply(const Scalar& scalar, const Tensor& x, const Tensor& other, const Shape& shape) {
  for (const Tensor& given : {x, other}) {
    require(!given || is_number(given.type()), "{}: takes F32, F16, BF16 or I32, not {}", scalar.name(), given);
  }
  return computed(Operation(Map{x, {{scalar, other}}}), is_float(x.type()) ? x.type() : Type::F32, shape);
}

Tensor unary(Function function, const Tensor& x, const std::array<float, 4>& constants = {}) {
  return apply({function, constants}, x, {}, x.shape());
}

Tensor binary(Function function, const Tensor& a, const Tensor& b) {
  const Scalar scalar{function};
  return apply(scalar, a, b, broadcast_shapes(scalar.name(), a.shape(), b.shape()));
}

void copy_bits(const Operand& source, const Operand& result) {
  const TypeInfo& block = info(result.type);
  float64::for_each_row(result, [&](const float64::RowIndex& at) {
    for (int64_t i = 0; i < result.sizes[3] / block.block_size; ++i) {
      std::memcpy(result.row(at[0], at[1], at[2]) + i * result.strides[3],
                  source.row(at[0], at[1], at[2]) + i * source.strides[3], block.block_bytes);
    }
  });
}

}  // namespace

std::string Map::name() const {
  std::string joined;
  for (const Link& link : links) joined.append(joined.empty() ? "" : "+").append(link.scalar.name());
  return links.empty() ? "copy" : joined;
}

std::vector<Tensor> Map::inputs() const {
  std::vector<Tensor> all = {source};
  for (const Link& link : links) all.push_back(link.other);
  return all;
}

void Map::define(const Memory& memory, const Operand& result) const {
  if (links.empty() && source.type() == result.type) return copy_bits(memory[source].broadcast(), result);
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const auto read = [&](const Tensor& tensor) {
      float64::Row row = tensor ? float64::read_row(memory[tensor], at) : float64::Row(1);
      row.resize(result.sizes[3], double{row[0]});
      return row;
    };
    float64::Row row = read(source);
    for (const Link& link : links) {
      const float64::Row other = read(link.other);
      for (size_t i = 0; i < row.size(); ++i)
        row[i] = link.other_first ? link.scalar(other[i], row[i]) : link.scalar(row[i], other[i]);
    }
    return row;
  });
}

Tensor copy(const Tensor& x) { return computed(Operation(Map{x}), x.type(), x.shape()); }
Tensor contiguous(const Tensor& x) { return x.is_contiguous() ? x : copy(x); }

Tensor cast(const Tensor& x, Type type) {
  require(x.shape()[-1] % info(type).block_size == 0, "cast: the rows of {} are not whole blocks of {}", x, type);
  return x.type() == type ? x : computed(Operation(Map{x}), type, x.shape());
}

Tensor assign(const Tensor& destination, const Tensor& value) {
  require(broadcast_shapes("assign", destination.shape(), value.shape()).padded() == destination.shape().padded(),
          "assign: {} does not fit {}", value, destination);
  return computed_in_place(Operation(Map{apart_from(destination, value)}), destination);
}

Tensor operator+(const Tensor& a, const Tensor& b) { return binary(Function::kAdd, a, b); }
Tensor operator-(const Tensor& a, const Tensor& b) { return binary(Function::kSubtract, a, b); }
Tensor operator*(const Tensor& a, const Tensor& b) { return binary(Function::kMultiply, a, b); }
Tensor operator/(const Tensor& a, const Tensor& b) { return binary(Function::kDivide, a, b); }
Tensor operator-(const Tensor& x) { return unary(Function::kNegate, x); }

Tensor abs(const Tensor& x) { return unary(Function::kAbs, x); }
Tensor sign(const Tensor& x) { return unary(Function::kSign, x); }
Tensor step(const Tensor& x) { return unary(Function::kStep, x); }
Tensor floor(const Tensor& x) { return unary(Function::kFloor, x); }
Tensor ceil(const Tensor& x) { return unary(Function::kCeil, x); }
Tensor round(const Tensor& x) { return unary(Function::kRound, x); }
Tensor trunc(const Tensor& x) { return unary(Function::kTrunc, x); }
Tensor square(const Tensor& x) { return unary(Function::kSquare, x); }
Tensor sqrt(const Tensor& x) { return unary(Function::kSqrt, x); }
Tensor exp(const Tensor& x) { return unary(Function::kExp, x); }
Tensor expm1(const Tensor& x) { return unary(Function::kExpm1, x); }
Tensor log(const Tensor& x) { return unary(Function::kLog, x); }
Tensor sin(const Tensor& x) { return unary(Function::kSin, x); }
Tensor cos(const Tensor& x) { return unary(Function::kCos, x); }
Tensor tanh(const Tensor& x) { return unary(Function::kTanh, x); }
Tensor relu(const Tensor& x) { return unary(Function::kRelu, x); }
Tensor elu(const Tensor& x) { return unary(Function::kElu, x); }
Tensor sigmoid(const Tensor& x) { return unary(Function::kSigmoid, x); }
Tensor hard_sigmoid(const Tensor& x) { return unary(Function::kHardSigmoid, x); }
Tensor hard_swish(const Tensor& x) { return unary(Function::kHardSwish, x); }
Tensor softplus(const Tensor& x) { return unary(Function::kSoftplus, x); }
Tensor gelu(const Tensor& x) { return unary(Function::kGelu, x); }
Tensor gelu_erf(const Tensor& x) { return unary(Function::kGeluErf, x); }

Tensor scale(const Tensor& x, float factor, float bias) { return unary(Function::kScale, x, {factor, bias}); }
Tensor clamp(const Tensor& x, float low, float high) { return unary(Function::kClamp, x, {low, high}); }
Tensor leaky_relu(const Tensor& x, float slope) { return unary(Function::kLeakyRelu, x, {slope}); }
Tensor silu(const Tensor& x, float sharpness) { return unary(Function::kSilu, x, {sharpness}); }

Tensor xielu(const Tensor& x, float alpha_negative, float alpha_positive, float beta, float epsilon) {
  return unary(Function::kXielu, x, {alpha_negative, alpha_positive, beta, epsilon});
}

}  // namespace nybble
