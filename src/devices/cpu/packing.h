#pragma once

#include <span>

#include "devices/cpu/machine.h"

namespace nybble::cpu {

class Repacker;

/// The layout of packed weights of one type: panels of consecutive rows, interleaved so that a vector holds the same
/// columns of several rows. Floats alternate by element; for blocks see packed_block.h. A stack of matrices is packed
/// as one, and the last panel is filled up with copies of the last row.
class Packing {
 public:
  Packing(const Machine& machine, Type type, int64_t width);

  int panel_rows() const { return panel_rows_; }
  /// Whether BF16 elements stay in pairs, for the instruction that multiplies those.
  bool is_paired() const { return is_paired_; }
  /// The bytes from one element, pair or block of a row to the next.
  int64_t step_bytes() const { return int64_t{block_bytes_} * panel_rows_; }
  /// The bytes that so many columns of a panel take.
  int64_t panel_bytes(int64_t columns) const { return columns / block_size_ * step_bytes(); }
  int64_t bytes(const Shape& shape) const { return ceil_div(shape.rows(), panel_rows_) * panel_bytes(shape[-1]); }

  /// Interleaves up to a panel of contiguous rows that lie `stride` bytes apart.
  void pack_panel(const std::byte* from, int64_t stride, int rows, int64_t columns, std::byte* to) const;
  /// Gives a row of a packed weight as files hold it.
  void unpack_row(const Operand& weight, int64_t row, std::byte* to) const;

 private:
  const FloatKernels* floats_;
  const Repacker* repacker_;  ///< Null for floats.
  Type type_;
  bool is_paired_;
  int panel_rows_;
  int block_size_;
  int block_bytes_;
};

void pack_rows(Machine& machine, const Operand& weight, int64_t first_row, std::span<const std::byte> rows);
void unpack_rows(Machine& machine, const Operand& weight, std::span<std::byte> rows);

}  // namespace nybble::cpu
