#pragma once

#include "graph/operation.h"
#include "graph/ops/index_map.h"

namespace nybble {

/// The rearranging family: pad, roll, repeat, triangles, nearest resizing and im2col. It moves bits: `source` has the
/// result's type, whose elements take two or four bytes. It may be strided or broadcast, and is empty only if the edge
/// is constant. The result is contiguous, with `map.rows()` times `map.columns()` elements.
struct Rearrange {
  std::string_view operation;  ///< Which of the family it is, for messages.
  Tensor source;
  IndexMap map;
  uint32_t fill = 0;  ///< The bits of one element.

  std::string name() const { return std::string(operation); }
  std::vector<Tensor> inputs() const { return {source}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// The result of `op`. Throws in its name if the source's elements have another size.
Tensor rearranged(const Rearrange& op, const Shape& shape);

/// `resize` with Filter::kNearest, once the sizes are checked.
Tensor resize_nearest(const Tensor& x, const Shape& shape);

}  // namespace nybble
