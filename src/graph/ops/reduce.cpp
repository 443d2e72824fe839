#include "graph/ops/reduce.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "graph/ops/sort.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/norms.h"
#include "nybble/operations/reductions.h"
#include "nybble/operations/shaping.h"

namespace nybble {
namespace {

Tensor sum_along(std::string_view operation, const Tensor& x, int axis, bool averaged) {
  const Tensor rows = as_contiguous_f32(operation, x.transpose(checked_axis(operation, x, axis), -1));
  const Shape shape = rows.shape().with(-1, 1);
  const auto count = static_cast<float>(rows.shape()[-1]);
  const float factor = averaged ? 1 / count : 1;
  const Tensor sums =
      count == 0 ? full(shape, 0 * factor) : computed(Operation(Reduce{.x = rows, .factor = factor}), Type::F32, shape);
  return sums.transpose(axis, -1);
}

Tensor flat(const Tensor& x) { return x.reshape({x.shape().elements()}); }

}  // namespace

Tensor sum(const Tensor& x) { return sum(flat(x), 0).reshape(Shape()); }
Tensor sum(const Tensor& x, int axis) { return sum_along("sum", x, axis, false); }
Tensor mean(const Tensor& x) { return mean(flat(x), 0).reshape(Shape()); }
Tensor mean(const Tensor& x, int axis) { return sum_along("mean", x, axis, true); }

Tensor cumsum(const Tensor& x) {
  return computed(Operation(Scan{as_contiguous_f32("cumsum", x)}), Type::F32, x.shape());
}

Tensor count_equal(const Tensor& a, const Tensor& b) {
  require(a.type() == Type::I32 && b.type() == Type::I32 && a.shape() == b.shape(),
          "count_equal: takes I32 of one shape, not {} and {}", a, b);
  if (a.shape().elements() == 0) return cast(full({}, 0, Type::I32), Type::I64);
  return computed(Operation(Reduce{Reduce::Kind::kMatches, contiguous(flat(a)), contiguous(flat(b))}), Type::I64, {});
}

Tensor argmax(const Tensor& x) {
  const Tensor rows = indexable_rows("argmax", x);
  require(x.shape()[-1] > 0, "argmax: the rows of {} are empty", x);
  return computed(Operation(Reduce{Reduce::Kind::kArgmax, rows}), Type::I32, leading(x.shape(), x.shape().rank() - 1));
}

Tensor l2_norm(const Tensor& x, float epsilon) {
  require(x.type() == Type::F32, "l2_norm: takes F32, not {}", x);
  require(epsilon >= 0, "l2_norm: epsilon is {}, but must not be negative", epsilon);
  if (x.shape().elements() == 0) return x;
  const Reduce length{.kind = Reduce::Kind::kLength, .x = contiguous(x), .least = epsilon};
  return length.x / computed(Operation(length), Type::F32, x.shape().with(-1, 1));
}

std::string Reduce::name() const {
  switch (kind) {
    case Kind::kLength: return "length";
    case Kind::kArgmax: return "argmax";
    case Kind::kMatches: return "count_equal";
    default: return factor == 1 ? "sum" : "mean";
  }
}

void Reduce::define(const Memory& memory, const Operand& result) const {
  const auto reduced = [&](const float64::Row& row) -> double {
    const auto key = [](double value) { return sort_key(static_cast<float>(value)); };
    switch (kind) {
      case Kind::kLength: return std::max<double>(std::sqrt(float64::dot(row, row)), least);
      case Kind::kArgmax: return static_cast<double>(std::ranges::max_element(row, {}, key) - row.begin());
      case Kind::kMatches:
        return std::inner_product(row.begin(), row.end(), float64::read_row(memory[other]).begin(), 0.0, std::plus(),
                                  std::equal_to());
      default: return std::reduce(row.begin(), row.end()) * factor;
    }
  };
  float64::Row all;
  float64::for_each_row(memory[x], [&](const auto& at) { all.push_back(reduced(float64::read_row(memory[x], at))); });
  float64::write_row(result, {}, all);
}

void Scan::define(const Memory& memory, const Operand& result) const {
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    float64::Row row = float64::read_row(memory[x], at);
    std::partial_sum(row.begin(), row.end(), row.begin());
    return row;
  });
}

}  // namespace nybble
