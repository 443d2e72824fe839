#pragma once

#include <memory>
#include <string>

#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble {

struct Node;

/// A value in a graph: an input, memory on a device, a view, or the result of an operation. Building one checks shapes
/// and types but computes nothing; see `compile`. Copies are cheap and refer to the same value.
class Tensor {
 public:
  /// No tensor: stands for an optional argument that is left out.
  Tensor() = default;
  explicit Tensor(std::shared_ptr<Node> node) : node_(std::move(node)) {}
  explicit operator bool() const { return node_ != nullptr; }
  /// Whether both are the same value of the graph.
  bool is(const Tensor& other) const { return node_ == other.node_; }

  Type type() const;
  const Shape& shape() const;
  /// The bytes from one index to the next on each padded axis. Along the last axis of a block format, one block.
  const Axes& strides() const;
  bool is_contiguous() const;

  /// The same elements in another shape, in which one size may be -1. A view if the tensor is contiguous, else a copy.
  Tensor reshape(std::initializer_list<int64_t> sizes) const;
  Tensor reshape(const Shape& shape) const;

  // Views share their tensor's memory. Negative axes count from the end.

  /// Axis i of the view is axis `order[i]` of the tensor.
  Tensor permute(std::initializer_list<int> order) const;
  Tensor transpose(int first = -2, int second = -1) const;
  /// Indices `begin` up to but not including `end` of one axis.
  Tensor slice(int axis, int64_t begin, int64_t end, int64_t step = 1) const;
  Tensor broadcast_to(const Shape& shape) const;
  /// Any view of the underlying memory, starting `offset` bytes from this tensor's first element.
  Tensor as_strided(const Shape& shape, const Axes& strides, int64_t offset = 0) const;

  /// Throws if there is no tensor.
  const Node& node() const;

 private:
  friend struct Node;
  std::shared_ptr<Node> node_;
};

/// A value that each run of a plan is given.
Tensor input(const Shape& shape, Type type = Type::F32, std::string name = {});

/// "F32[2, 3]".
std::string to_string(const Tensor& tensor);

}  // namespace nybble
