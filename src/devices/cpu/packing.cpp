#include "devices/cpu/packing.h"

#include "devices/cpu/repacker.h"

namespace nybble::cpu {

Packing::Packing(const Machine& machine, Type type, int64_t width)
    : floats_(&machine.floats),
      repacker_(is_float(type) ? nullptr : &Repacker::of(type)),
      type_(type),
      is_paired_(type == Type::BF16 && width % 2 == 0 && machine.floats.prefers_pairs()),
      panel_rows_(is_float(type) ? machine.floats.panel_rows : machine.integers.panel_rows),
      block_size_(is_paired_ ? 2 : info(type).block_size),
      block_bytes_(is_float(type) ? block_size_ * info(type).block_bytes : repacker_->block_bytes()) {}

void Packing::pack_panel(const std::byte* from, int64_t stride, int rows, int64_t columns, std::byte* to) const {
  if (repacker_ != nullptr) return repacker_->pack(from, stride, rows, columns / block_size_, to, panel_rows_);
  floats_->interleave(is_paired_ ? Type::F32 : type_, from, stride, rows, columns / block_size_, to);
}

void Packing::unpack_row(const Operand& weight, int64_t row, std::byte* to) const {
  const int64_t blocks = weight.sizes[3] / block_size_;
  const std::byte* panel = weight.data + row / panel_rows_ * blocks * step_bytes();
  const int place = static_cast<int>(row % panel_rows_);
  if (repacker_ != nullptr) return repacker_->unpack(panel, panel_rows_, place, blocks, to);
  const Type moved = is_paired_ ? Type::F32 : type_;
  copy_columns({.strides = {0, 0, 0, step_bytes()}, .type = moved}, panel + place * block_bytes_,
               {.strides = {0, 0, 0, block_bytes_}, .type = moved}, to, {0, blocks});
}

void pack_rows(Machine& machine, const Operand& weight, int64_t first_row, std::span<const std::byte> rows) {
  const Packing packing(machine, weight.type, weight.sizes[3]);
  const int64_t columns = weight.sizes[3];
  const int64_t stride = weight.strides[2];
  const int64_t count = std::ssize(rows) / stride;
  const int height = packing.panel_rows();
  machine.for_ranges(ceil_div(count, height), height * columns, [&](Range panels, int /*thread*/) {
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      const Range part = piece(panel, height, count);
      packing.pack_panel(&rows[part.first * stride], stride, static_cast<int>(part.size()), columns,
                         weight.data + (first_row / height + panel) * packing.panel_bytes(columns));
    }
  });
}

void unpack_rows(Machine& machine, const Operand& weight, std::span<std::byte> rows) {
  const Packing packing(machine, weight.type, weight.sizes[3]);
  machine.for_ranges(weight.rows(), weight.sizes[3], [&](Range part, int /*thread*/) {
    for (int64_t row = part.first; row < part.end; ++row)
      packing.unpack_row(weight, row, &rows[row * weight.strides[2]]);
  });
}

}  // namespace nybble::cpu
