#include "graph/ops/softmax.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "graph/float64.h"
#include "graph/ops/alibi.h"
#include "graph/ops/arguments.h"

namespace nybble {

Tensor softmax(const Tensor& x, const SoftmaxOptions& options) {
  const Shape& shape = x.shape();
  Softmax op{options, as_contiguous_f32("softmax", x)};
  if (op.mask) {
    const Shape& mask = op.mask.shape();
    require((op.mask.type() == Type::F16 || op.mask.type() == Type::F32) && mask[-1] == shape[-1] &&
                std::ranges::equal(mask.padded(), shape.padded(), divides),
            "softmax: the mask {} is not F16 or F32 rows that repeat to make {}", op.mask, x);
    op.mask = with_contiguous_rows(op.mask);
  }
  if (op.sinks) {
    require(op.sinks.shape() == Shape{shape[-3]}, "softmax: the sinks {} are not one for each head of {}", op.sinks, x);
    op.sinks = as_contiguous_f32("softmax", op.sinks);
  }
  require(op.mask || op.max_bias <= 0, "softmax: ALiBi needs a mask to scale");
  return computed(Operation(std::move(op)), Type::F32, shape);
}

void Softmax::define(const Memory& memory, const Operand& result) const {
  constexpr double kHidden = -std::numeric_limits<double>::infinity();
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const int64_t head = at[1];
    float64::Row row = float64::read_row(memory[x], at);
    const float64::Row masks = mask ? float64::read_row(memory[mask], at) : float64::Row(row.size());
    const double slope = alibi_slope(max_bias, head, result.sizes[1]);
    for (size_t i = 0; i < row.size(); ++i) row[i] = row[i] * scale + masks[i] * slope;
    row.push_back(sinks ? memory[sinks].as<const float>()[head] : kHidden);

    const double top = std::ranges::max(row);
    double total = 0;
    for (double& score : row) total += score = score == kHidden ? 0 : std::exp(score - top);
    for (double& share : row) share = total == 0 ? 0 : share / total;
    row.pop_back();
    return row;
  });
}

}  // namespace nybble
