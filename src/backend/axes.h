#pragma once

#include <span>

#include "graph/operand.h"

namespace nybble {

/// The operand with these sizes, to which it broadcasts.
inline Operand stretched(const Operand& operand, const Axes& sizes) {
  Operand result = operand.broadcast();
  result.sizes = sizes;
  return result;
}

/// Gives operands of equal sizes the fewest and longest axes, in the order in which the first has them in memory. If
/// any of them has a block format, the last axis stays last.
void simplify_axes(std::span<Operand* const> operands);

}  // namespace nybble
