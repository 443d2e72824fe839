#include "graph/node.h"

#include <algorithm>
#include <atomic>
#include <limits>

#include "graph/memory.h"
#include "nybble/operations/copies.h"

namespace nybble {
namespace {

uint64_t next_order() {
  static std::atomic<uint64_t> count = 0;
  return count.fetch_add(1, std::memory_order_relaxed);
}

std::shared_ptr<Node> make_computed(Operation operation, Type type, const Shape& shape, const Tensor& weight) {
  auto node = std::make_shared<Node>(Node::Kind::kComputed, type, shape);
  node->inputs = operation.inputs();
  for (const Tensor& input : node->inputs) {
    if (input.node().kind == Node::Kind::kWeight && !input.is(weight)) {
      fail("{}: {} is a weight, which serves only products and get_rows; make it with Device::array", operation.name(),
           input);
    }
  }
  node->operation = std::move(operation);
  return node;
}

}  // namespace

Node::Node(Kind node_kind, Type element_type, const Shape& node_shape)
    : kind(node_kind),
      type(element_type),
      shape(node_shape),
      strides(contiguous_strides(type, shape)),
      order(next_order()) {}

// Takes a long chain apart in a loop, where destructors calling each other would overflow the stack.
Node::~Node() {
  operation = {};
  while (!inputs.empty()) {
    const std::shared_ptr<Node> last = std::move(inputs.back().node_);
    inputs.pop_back();
    if (last.use_count() > 1) continue;
    last->operation = {};
    std::ranges::move(last->inputs, std::back_inserter(inputs));
    last->inputs.clear();
  }
}

int64_t Node::extent() const {
  if (shape.elements() == 0) return 0;
  const TypeInfo& block = info(type);
  int64_t total = block.block_bytes;
  for (int axis = 0; axis < kMaxRank; ++axis) {
    const int64_t steps = shape.padded()[axis] / (axis == 3 ? block.block_size : 1) - 1;
    if (int64_t reach = 0;
        __builtin_mul_overflow(steps, strides[axis], &reach) || __builtin_add_overflow(total, reach, &total)) {
      return std::numeric_limits<int64_t>::max();
    }
  }
  return total;
}

Axes contiguous_strides(Type type, const Shape& shape) {
  const int64_t row = byte_size(type, shape[-1]);
  return {row * shape[-2] * shape[-3], row * shape[-2], row, info(type).block_bytes};
}

bool has_contiguous_rows(const Tensor& tensor) {
  const TypeInfo& block = info(tensor.type());
  return tensor.shape()[-1] <= block.block_size || tensor.strides()[3] == block.block_bytes;
}

Tensor computed(Operation operation, Type type, const Shape& shape, const Tensor& weight) {
  return Tensor(make_computed(std::move(operation), type, shape, weight));
}

Tensor computed_in_place(Operation operation, const Tensor& destination) {
  const Node& written = destination.node();
  require(written.kind != Node::Kind::kWeight, "{}: {} is a weight, which is constant", operation.name(), destination);
  for (int axis = 0; axis < kMaxRank; ++axis) {
    require(written.strides[axis] != 0 || written.shape.padded()[axis] <= 1 || written.shape.elements() == 0,
            "{}: the destination {} is broadcast", operation.name(), destination);
  }
  auto node = make_computed(std::move(operation), written.type, written.shape, {});
  node->inputs.push_back(destination);
  node->strides = written.strides;
  node->owner = written.owner;
  node->offset = written.offset;
  return Tensor(std::move(node));
}

Tensor apart_from(const Tensor& destination, const Tensor& source) {
  return source.node().owner == destination.node().owner ? copy(source) : source;
}

Shape broadcast_shapes(std::string_view operation, const Shape& a, const Shape& b) {
  Shape result = a.rank() > b.rank() ? a : b;
  for (int axis = -result.rank(); axis < 0; ++axis) {
    require(a[axis] == b[axis] || a[axis] == 1 || b[axis] == 1, "{}: the shapes {} and {} do not broadcast", operation,
            a, b);
    result = result.with(axis, a[axis] == 1 ? b[axis] : a[axis]);
  }
  return result;
}

int checked_axis(std::string_view operation, const Tensor& tensor, int axis) {
  const int rank = tensor.shape().rank();
  require(axis >= -rank && axis < rank, "{}: {} has no axis {}", operation, tensor, axis);
  return axis < 0 ? axis + rank : axis;
}

Operand Memory::operator[](const Tensor& tensor) const {
  if (!tensor) return {};
  const Node& node = tensor.node();
  std::byte* start = node.owner->is_stored() ? node.owner->buffer.get() : arena + offsets.at(node.owner);
  return {start + node.offset, node.shape.padded(), node.strides, node.type, node.layout};
}

}  // namespace nybble
