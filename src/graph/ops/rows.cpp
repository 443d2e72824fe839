#include "graph/ops/rows.h"

#include "formats/plain.h"
#include "graph/float64.h"
#include "graph/node.h"
#include "nybble/operations/copies.h"

namespace nybble {
namespace {

void check_indices(std::string_view operation, const Tensor& indices) {
  require((indices.type() == Type::I32 || indices.type() == Type::I64) && indices.shape().rank() < kMaxRank,
          "{}: indices are I32 or I64 of up to three dimensions, not {}", operation, indices);
}

/// The row of `table` that the indices choose for row `at` of the other side.
float64::RowIndex chosen_row(std::string_view operation, const Operand& table, const Operand& indices,
                             float64::RowIndex at) {
  const std::byte* index =
      indices.row(0, at[0] % indices.sizes[1], at[1] % indices.sizes[2]) + at[2] * indices.strides[3];
  formats::with_format<formats::AllPlain>(indices.type, [&]<class F>(F /*format*/) {
    at[2] = checked_index(operation, F::template load<int64_t>(index), table.sizes[2]);
  });
  return at;
}

}  // namespace

int64_t checked_index(std::string_view operation, int64_t index, int64_t size) {
  require(index >= 0 && index < size, "{}: index {} is outside 0 to {}", operation, index, size - 1);
  return index;
}

Tensor get_rows(const Tensor& table, const Tensor& indices) {
  check_indices("get_rows", indices);
  const Shape& from = table.shape();
  const Shape& chosen = indices.shape();
  require(from.rank() >= 2 && (from[-3] == 1 || from[-3] == chosen[-2]) && (from[-4] == 1 || from[-4] == chosen[-3]),
          "get_rows: the table {} does not match the indices {}", table, indices);
  std::vector<int64_t> sizes(chosen.begin(), chosen.end());
  sizes.push_back(from[-1]);
  return computed(Operation(GetRows{table, indices}), is_integer(table.type()) ? table.type() : Type::F32, Shape(sizes),
                  table);
}

void GetRows::define(const Memory& memory, const Operand& result) const {
  const Operand from = memory[table];
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    return float64::read_row(from, chosen_row(name(), from, memory[indices], at));
  });
}

Tensor set_rows(const Tensor& table, const Tensor& indices, const Tensor& rows) {
  check_indices("set_rows", indices);
  const Shape& given = rows.shape();
  const Shape& chosen = indices.shape();
  require(rows.type() == Type::F32 && table.shape().with(-2, given[-2]).padded() == given.padded(),
          "set_rows: {} are not F32 rows for the table {}", rows, table);
  require(chosen[-1] == given[-2] && divides(chosen[-2], given[-3]) && divides(chosen[-3], given[-4]),
          "set_rows: the indices {} do not match the rows {}", indices, rows);
  if (given.elements() == 0) return table;
  return computed_in_place(Operation(SetRows{apart_from(table, indices), apart_from(table, rows)}), table);
}

void SetRows::define(const Memory& memory, const Operand& result) const {
  const Operand from = memory[rows];
  float64::for_each_row(from, [&](const float64::RowIndex& at) {
    float64::write_row(result, chosen_row(name(), result, memory[indices], at), float64::read_row(from, at));
  });
}

}  // namespace nybble
