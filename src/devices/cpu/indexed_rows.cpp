// get_rows and set_rows.
#include "devices/cpu/indexed_rows.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/packing.h"

namespace nybble::cpu {
namespace {

/// Calls `move(at, chosen, thread)` for each row of `listed`, with the row of the table that the indices choose.
template <class Move>
void for_each_choice(Machine& machine, std::string_view operation, const Operand& listed, const Operand& indices,
                     const Operand& table, const Move& move) {
  machine.for_ranges(listed.rows(), listed.sizes[3], [&](Range rows, int thread) {
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const RowIndex at = row_index(listed.sizes, row);
      const std::byte* address =
          indices.row(0, at[0] % indices.sizes[1], at[1] % indices.sizes[2]) + at[2] * indices.strides[3];
      move(at, RowIndex{at[0], at[1], index_at(operation, indices, address, table.sizes[2])}, thread);
    }
  });
}

}  // namespace

template <>
Kernel lower(Machine& machine, const GetRows& op, const Step& step) {
  const Range columns{0, op.table.shape()[-1]};
  const bool is_packed = op.table.node().layout == Layout::kPacked;
  const int64_t per_thread = is_packed ? padded(byte_size(op.table.type(), columns.size())) : 0;
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const Operand table = memory[op.table];
    const Operand to = memory[result];
    const auto move = [&](const RowIndex& at, RowIndex chosen, int thread) {
      chosen = {chosen[0] % table.sizes[0], chosen[1] % table.sizes[1], chosen[2]};
      std::byte* row = is_packed ? scratch + thread * per_thread : row_at(table, chosen);
      if (is_packed) {
        const int64_t index = (chosen[0] * table.sizes[1] + chosen[1]) * table.sizes[2] + chosen[2];
        Packing(machine, table.type, columns.size()).unpack_row(table, index, row);
      }
      if (table.type == to.type) return copy_columns(table, row, to, row_at(to, at), columns);
      machine.read_into(table, row, columns, floats_at(row_at(to, at)));
    };
    for_each_choice(machine, "get_rows", to, memory[op.indices], table, move);
  };
  return {launch, per_thread * machine.threads()};
}

template <>
Kernel lower(Machine& machine, const SetRows& op, const Step& step) {
  const Range columns{0, op.rows.shape()[-1]};
  const int64_t per_thread = padded_floats(columns.size());
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const Operand table = memory[result];
    const Operand from = memory[op.rows];
    const auto move = [&](const RowIndex& at, const RowIndex& chosen, int thread) {
      const float* values = machine.read(from, row_at(from, at), columns, floats_at(scratch + thread * per_thread));
      machine.write(table, row_at(table, chosen), columns, values);
    };
    for_each_choice(machine, "set_rows", from, memory[op.indices], table, move);
  };
  return {launch, per_thread * machine.threads()};
}

}  // namespace nybble::cpu
