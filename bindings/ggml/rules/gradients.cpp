// The gradients of the layers of a transformer. The first source is the gradient of the layer's result.
#include "rules/rule.h"

namespace nybble::ggml {
namespace {

Tensor one_minus(const Tensor& x) { return scale(x, -1, 1); }

Tensor of_sigmoid(const Call& call) {
  const Tensor y = sigmoid(call.f32(1));
  return one_minus(y) * y * call.f32(0);
}

Tensor of_silu(const Call& call) {
  const Tensor x = call.f32(1);
  const Tensor gate = sigmoid(x);
  return (one_minus(gate) * x + 1) * gate * call.f32(0);
}

Tensor of_softmax(const Call& call) {
  const Tensor gradient = call.f32(0, 4);
  const Tensor y = call.f32(1, 4);
  return (gradient - sum(gradient * y, -1)) * y * call.real(0);
}

Tensor of_rms_norm(const Call& call) {
  const Tensor gradient = call.f32(0, 4);
  const Tensor x = call.f32(1, 4);
  const Tensor variance = mean(square(x), -1) + call.real(0);
  return (gradient - x * (mean(gradient * x, -1) / variance)) / sqrt(variance);
}

/// Adds up the copies along one axis after another.
Tensor of_repeat(const Call& call) {
  Tensor total = call.f32(0, 4);
  int64_t before = 1;
  for (int axis = 0; axis < kMaxRank; before *= call.shape()[axis++]) {
    const Shape fewer = total.shape().with(axis, call.shape()[axis]);
    const int64_t copies = total.shape()[axis] / fewer[axis];
    if (copies != 1) total = sum(total.reshape({before, copies, -1}), 1).reshape(fewer);
  }
  return total;
}

/// A product with a matrix that has a one wherever an index names a row.
Tensor of_get_rows(const Call& call) {
  const int64_t rows = call.shape()[-2];
  require(rows <= 1 << 24, "{} rows cannot be counted in F32", rows);
  const Tensor distances = arange(0, static_cast<double>(rows)).reshape({rows, 1}) - call.source(1, 1);
  return linear(one_minus(step(abs(distances))), contiguous(call.f32(0, 2).transpose()));
}

constexpr Rule kRules[] = {
    {"SIGMOID_BACK", 2, 0, of_sigmoid},   {"SILU_BACK", 2, 0, of_silu},     {"SOFT_MAX_BACK", 2, 2, of_softmax},
    {"RMS_NORM_BACK", 2, 1, of_rms_norm}, {"REPEAT_BACK", 1, 0, of_repeat}, {"GET_ROWS_BACK", 2, 0, of_get_rows},
};

}  // namespace

std::span<const Rule> gradient_rules() { return kRules; }

}  // namespace nybble::ggml
