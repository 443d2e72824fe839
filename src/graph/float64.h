// How the definitions of operations reach their operands: a row at a time, as doubles, in host memory.
#pragma once

#include <span>
#include <vector>

#include "graph/memory.h"

namespace nybble::float64 {

using Row = std::vector<double>;
/// Indices on the three leading axes.
using RowIndex = std::array<int64_t, 3>;

/// An index past an axis wraps around, which broadcasts an axis of size one and repeats a longer one.
Row read_row(const Operand& operand, const RowIndex& index = {});
void write_row(const Operand& operand, const RowIndex& index, std::span<const double> row);

template <class Action>
void for_each_row(const Operand& operand, const Action& action) {
  for (int64_t i0 = 0; i0 < operand.sizes[0]; ++i0) {
    for (int64_t i1 = 0; i1 < operand.sizes[1]; ++i1) {
      for (int64_t i2 = 0; i2 < operand.sizes[2]; ++i2) action(RowIndex{i0, i1, i2});
    }
  }
}

/// Writes `make(index)` to each row of `result`.
template <class Make>
void fill_rows(const Operand& result, const Make& make) {
  for_each_row(result, [&](const RowIndex& index) { write_row(result, index, make(index)); });
}

double dot(std::span<const double> a, std::span<const double> b);

}  // namespace nybble::float64
