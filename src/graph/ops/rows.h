#pragma once

#include "graph/operation.h"

namespace nybble {

struct GetRows {
  Tensor table;
  Tensor indices;

  static std::string name() { return "get_rows"; }
  std::vector<Tensor> inputs() const { return {table, indices}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// Its result is the table.
struct SetRows {
  Tensor indices;
  Tensor rows;

  static std::string name() { return "set_rows"; }
  std::vector<Tensor> inputs() const { return {indices, rows}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// Gives `index` back, or throws in the operation's name if it is not below `size`.
int64_t checked_index(std::string_view operation, int64_t index, int64_t size);

}  // namespace nybble
