#include "graph/ops/solve_triangular.h"

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "nybble/operations/products.h"

namespace nybble {

Tensor solve_triangular(const Tensor& lower, const Tensor& right) {
  const Shape& shape = right.shape();
  require(shape.rank() >= 2 && lower.shape() == shape.with(-1, shape[-2]),
          "solve_triangular: {} and {} are not [..., n, n] and [..., n, columns]", lower, right);
  const std::string name = SolveTriangular::name();
  return computed(Operation(SolveTriangular{as_contiguous_f32(name, lower), as_contiguous_f32(name, right)}), Type::F32,
                  shape);
}

void SolveTriangular::define(const Memory& memory, const Operand& result) const {
  std::vector<float64::Row> solved(result.sizes[2]);
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const int64_t i = at[2];
    const float64::Row factors = float64::read_row(memory[lower], at);
    solved[i] = float64::read_row(memory[right], at);
    for (int64_t column = 0; column < result.sizes[3]; ++column) {
      for (int64_t j = 0; j < i; ++j) solved[i][column] -= factors[j] * solved[j][column];
      solved[i][column] /= factors[i];
    }
    return solved[i];
  });
}

}  // namespace nybble
