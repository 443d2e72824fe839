#pragma once

#include "graph/operation.h"
#include "graph/ops/scalar.h"

namespace nybble {

/// The element-wise family: each element of `source` passes through a chain of scalar functions and is converted to the
/// result's type. With no links it is a copy, which keeps every bit if the types are equal. The public operations make
/// at most one link, and fusion joins them. Every tensor may be strided and inputs broadcast to the result's shape.
struct Map {
  static constexpr size_t kMaxLinks = 6;

  struct Link {
    Scalar scalar;
    Tensor other;              ///< The second argument, if the function takes two.
    bool other_first = false;  ///< Whether it is the first instead.
  };

  Tensor source;
  std::vector<Link> links;

  std::string name() const;
  std::vector<Tensor> inputs() const;
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
