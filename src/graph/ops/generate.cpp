#include "graph/ops/generate.h"

#include <cmath>

#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/shaping.h"

namespace nybble {
namespace {

Tensor generated(const Generate& op, Type type, const Shape& shape) {
  require(is_float(type) || type == Type::I32, "{}: makes F32, F16, BF16 or I32, not {}", op.name(), type);
  return computed(Operation(op), type, shape);
}

}  // namespace

Tensor full(const Shape& shape, double value, Type type) { return generated({value}, type, shape); }

Tensor arange(double start, double stop, double step, Type type) {
  const double count = std::ceil((stop - start) / step);
  require(std::isfinite(count) && std::isfinite(step) && count < 0x1p56,
          "arange: cannot count from {} to {} in steps of {}", start, stop, step);
  return generated({start, step}, type, {static_cast<int64_t>(std::max(count, 0.0))});
}

void Generate::define(const Memory& /*memory*/, const Operand& result) const {
  float64::Row row(result.sizes[3]);
  for (int64_t i = 0; i < std::ssize(row); ++i) row[i] = at(i);
  float64::for_each_row(result, [&](const float64::RowIndex& index) { float64::write_row(result, index, row); });
}

}  // namespace nybble
