#include "graph/ops/norm.h"

#include <cmath>
#include <numeric>

#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/norms.h"

namespace nybble {
namespace {

Tensor normalized(const Norm& norm, const Tensor& gain, const Tensor& bias) {
  const Shape& shape = norm.x.shape();
  require(norm.x.type() == Type::F32, "{}: takes F32, not {}", norm.name(), norm.x);
  require(norm.epsilon >= 0, "{}: epsilon is {}, but must not be negative", norm.name(), norm.epsilon);
  for (const Tensor& given : {gain, bias}) {
    require(!given || broadcast_shapes(norm.name(), shape, given.shape()) == shape, "{}: {} does not fit {}",
            norm.name(), given, norm.x);
  }
  Tensor y = computed(Operation(norm), Type::F32, shape);
  if (gain) y = y * gain;
  return bias ? y + bias : y;
}

}  // namespace

Tensor rms_norm(const Tensor& x, const Tensor& gain, float epsilon) {
  return normalized({.x = x, .epsilon = epsilon}, gain, {});
}

Tensor layer_norm(const Tensor& x, const Tensor& gain, const Tensor& bias, float epsilon) {
  return normalized({.x = x, .centered = true, .epsilon = epsilon}, gain, bias);
}

void Norm::define(const Memory& memory, const Operand& result) const {
  const int64_t width = result.sizes[3];
  const float64::Row gains = gain ? float64::read_row(memory[gain]) : float64::Row(width, 1);
  const float64::Row biases = bias ? float64::read_row(memory[bias]) : float64::Row(width, 0);
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    float64::Row row = float64::read_row(memory[x], at);
    const double mean = centered ? std::reduce(row.begin(), row.end()) / static_cast<double>(width) : 0;
    for (double& value : row) value -= mean;
    const double deviation = std::sqrt(float64::dot(row, row) / static_cast<double>(width) + epsilon);
    for (int64_t i = 0; i < width; ++i) row[i] = row[i] / deviation * gains[i] + biases[i];
    return row;
  });
}

}  // namespace nybble
