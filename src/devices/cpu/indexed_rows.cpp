// get_rows and set_rows.
#include "devices/cpu/indexed_rows.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/packing.h"
#include "devices/cpu/streams.h"

namespace nybble::cpu {
namespace {

/// The rows of `listed`, each with the row of the table that the indices choose for it.
struct Choices {
  std::string_view operation;
  Operand listed;
  Operand indices;
  Operand table;

  RowIndex chosen(const RowIndex& at) const {
    const std::byte* address =
        indices.row(0, at[0] % indices.sizes[1], at[1] % indices.sizes[2]) + at[2] * indices.strides[3];
    return {at[0] % table.sizes[0], at[1] % table.sizes[1], index_at(operation, indices, address, table.sizes[2])};
  }
};

/// Copies rows between two types, or within one.
class RowCopier {
 public:
  RowCopier(const Machine& machine, const Operand& from, const Operand& to, int64_t rows)
      : machine_(machine), from_(from), to_(to), streams_(is_streamed(to, rows * to.sizes[3])) {}

  void copy(const std::byte* from_row, std::byte* to_row) const {
    const int64_t width = to_.sizes[3];
    if (from_.type == to_.type) return copy_columns(from_, from_row, to_, to_row, {0, width});
    alignas(64) float buffer[kPiece];
    for (int64_t i = 0; i * kPiece < width; ++i) {
      const Range columns = piece(i, kPiece, width);
      if (streams_) {
        stream_columns(machine_, to_, to_row, columns, machine_.read(from_, from_row, columns, buffer));
      } else {
        float* place = Machine::place(to_, to_row, columns, buffer);
        machine_.write(to_, to_row, columns, machine_.read(from_, from_row, columns, place));
      }
    }
  }

  /// Ends a thread's task.
  void finish() const { finish_streams(machine_, streams_); }

 private:
  // Whole blocks of every format, in the first cache.
  static constexpr int64_t kPiece = 1024;

  const Machine& machine_;
  const Operand& from_;
  const Operand& to_;
  bool streams_;
};

/// A row of a packed table, counted through all of its matrices, and the row of the result that takes it.
using Request = std::pair<int64_t, int64_t>;

/// The rows of a panel share their cache lines, so they are taken in the table's order and no panel is read twice.
void get_packed_rows(Machine& machine, const Choices& choices, std::span<Request> requests, std::byte* scratch) {
  const Operand& table = choices.table;
  const Operand& to = choices.listed;
  for (int64_t row = 0; row < to.rows(); ++row) {
    const RowIndex chosen = choices.chosen(row_index(to.sizes, row));
    requests[row] = {(chosen[0] * table.sizes[1] + chosen[1]) * table.sizes[2] + chosen[2], row};
  }
  std::ranges::sort(requests);
  const Packing packing(machine, table.type, table.sizes[3]);
  const RowCopier copier(machine, table, to, to.rows());
  machine.for_ranges(to.rows(), to.sizes[3], [&](Range some, int thread) {
    std::byte* unpacked = scratch + thread * padded(byte_size(table.type, table.sizes[3]));
    for (const auto& [chosen, row] : requests.subspan(some.first, some.size())) {
      packing.unpack_row(table, chosen, unpacked);
      copier.copy(unpacked, row_at(to, row_index(to.sizes, row)));
    }
    copier.finish();
  });
}

/// Copies each listed row into the table if `is_set`, else out of it.
void copy_rows(Machine& machine, const Choices& choices, bool is_set) {
  const Operand& listed = choices.listed;
  const RowCopier copier(machine, is_set ? listed : choices.table, is_set ? choices.table : listed, listed.rows());
  machine.for_ranges(listed.rows(), listed.sizes[3], [&](Range rows, int /*thread*/) {
    for (int64_t row = rows.first; row < rows.end; ++row) {
      const RowIndex at = row_index(listed.sizes, row);
      std::byte* chosen = row_at(choices.table, choices.chosen(at));
      is_set ? copier.copy(row_at(listed, at), chosen) : copier.copy(chosen, row_at(listed, at));
    }
    copier.finish();
  });
}

}  // namespace

template <>
Kernel lower(Machine& machine, const GetRows& op, const Step& step) {
  const Tensor result = step.results[0];
  const bool is_packed = op.table.node().layout == Layout::kPacked;
  const int64_t rows = result.shape().rows();
  const int64_t unpacked_bytes = machine.threads() * padded(byte_size(op.table.type(), op.table.shape()[-1]));
  const auto launch = [=, &machine](const Memory& memory, std::byte* scratch) {
    const Choices choices{"get_rows", memory[result], memory[op.indices], memory[op.table]};
    if (!is_packed) return copy_rows(machine, choices, false);
    get_packed_rows(machine, choices, std::span(reinterpret_cast<Request*>(scratch + unpacked_bytes), rows), scratch);
  };
  return {launch, is_packed ? unpacked_bytes + rows * int64_t{sizeof(Request)} : 0};
}

template <>
Kernel lower(Machine& machine, const SetRows& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    copy_rows(machine, {"set_rows", memory[op.rows], memory[op.indices], memory[result]}, true);
  }};
}

}  // namespace nybble::cpu
