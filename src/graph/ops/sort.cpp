#include "graph/ops/sort.h"

#include <algorithm>
#include <limits>

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "nybble/operations/reductions.h"

namespace nybble {

Tensor indexable_rows(std::string_view operation, const Tensor& x) {
  require(x.shape().rank() >= 1 && x.shape()[-1] <= std::numeric_limits<int32_t>::max(),
          "{}: takes rows shorter than 2^31, not {}", operation, x);
  return as_contiguous_f32(operation, x);
}

Tensor argsort(const Tensor& x, Direction direction) {
  const Sort op{indexable_rows("argsort", x), x.shape()[-1], direction == Direction::kDescending};
  return computed(Operation(op), Type::I32, x.shape());
}

Tensor top_k(const Tensor& x, int64_t k) {
  require(k >= 0 && k <= x.shape()[-1], "top_k: cannot take {} from each row of {}", k, x);
  return computed(Operation(Sort{indexable_rows("top_k", x), k, true}), Type::I32, x.shape().with(-1, k));
}

void Sort::define(const Memory& memory, const Operand& result) const {
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    std::vector<uint64_t> ranks;
    for (const double value : float64::read_row(memory[x], at))
      ranks.push_back(rank(static_cast<float>(value), ranks.size(), descending));
    std::ranges::sort(ranks);
    float64::Row indices(count);
    for (int64_t i = 0; i < count; ++i) indices[i] = static_cast<uint32_t>(ranks[i]);
    return indices;
  });
}

}  // namespace nybble
