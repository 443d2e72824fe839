#include "graph/ops/expert_product.h"

#include "graph/float64.h"
#include "graph/node.h"
#include "graph/ops/rows.h"
#include "nybble/operations/copies.h"
#include "nybble/operations/elementwise.h"
#include "nybble/operations/products.h"

namespace nybble {

Tensor add_rows(const Tensor& x, const Tensor& table, const Tensor& indices) {
  const Tensor rows = get_rows(table, indices);
  require(rows.shape().padded() == x.shape().padded(), "add_rows: the rows of {} at {} do not match {}", table, indices,
          x);
  return x + rows;
}

Tensor expert_linear(const Tensor& x, const Tensor& weights, const Tensor& ids, const Tensor& biases) {
  const Shape& in = x.shape();
  const Shape& by = weights.shape();
  const Shape& chosen = ids.shape();
  require(is_float(x.type()) && (is_float(weights.type()) || is_quantized(weights.type())) && in.rank() == 3 &&
              by.rank() == 3 && in[-1] == by[-1],
          "expert_linear: {} and {} are not [tokens, 1 or used, inputs] and [experts, outputs, inputs]", x, weights);
  require(ids.type() == Type::I32 && chosen.rank() == 2 && chosen[0] == in[0] && (in[1] == 1 || in[1] == chosen[1]),
          "expert_linear: the ids {} are not I32 [tokens, used] for {}", ids, x);
  const ExpertProduct op{contiguous(cast(x, Type::F32)), contiguous(weights), ids};
  const Tensor y = computed(Operation(op), Type::F32, {in[0], chosen[1], by[1]}, weights);
  return biases ? add_rows(y, biases, ids) : y;
}

void ExpertProduct::define(const Memory& memory, const Operand& result) const {
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const auto id = static_cast<int64_t>(float64::read_row(memory[ids], {0, 0, at[1]})[at[2]]);
    const int64_t expert = checked_index(name(), id, experts());
    const float64::Row in = float64::read_row(memory[x], at);
    float64::Row out(result.sizes[3]);
    for (int64_t n = 0; n < std::ssize(out); ++n)
      out[n] = float64::dot(in, float64::read_row(memory[weights], {0, expert, n}));
    return out;
  });
}

}  // namespace nybble
