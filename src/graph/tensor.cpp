#include "nybble/tensor.h"

#include <algorithm>
#include <numeric>

#include "base/arithmetic.h"
#include "graph/node.h"
#include "nybble/operations/copies.h"

namespace nybble {
namespace {

Tensor view(std::string_view operation, const Tensor& viewed, const Shape& shape, const Axes& strides,
            int64_t offset = 0) {
  const Node& source = viewed.node();
  const TypeInfo& block = info(source.type);
  require(source.kind != Node::Kind::kWeight, "{}: {} is a weight, which has no views; make it with Device::array",
          operation, viewed);
  require(shape[-1] % block.block_size == 0 && (block.block_size == 1 || strides[3] == block.block_bytes),
          "{}: a view {} of {} would split its blocks", operation, shape, viewed);
  auto node = std::make_shared<Node>(Node::Kind::kView, source.type, shape);
  node->inputs = {viewed};
  node->strides = strides;
  node->owner = source.owner;
  const auto is_whole = [&](int64_t bytes) { return bytes >= 0 && bytes % block.block_bytes == 0; };
  require(!__builtin_add_overflow(source.offset, offset, &node->offset) && is_whole(node->offset) &&
              std::ranges::all_of(strides, is_whole),
          "{}: the start and strides of a view of {} must be multiples of {} bytes, and not negative", operation,
          viewed, block.block_bytes);
  require(node->extent() <= std::max<int64_t>(node->owner->bytes() - node->offset, 0),
          "{}: the view {} reaches outside the memory of {}", operation, shape, viewed);
  return Tensor(std::move(node));
}

Tensor permuted(std::string_view operation, const Tensor& tensor, std::span<const int> order) {
  const Shape& shape = tensor.shape();
  require(std::ssize(order) == shape.rank(), "{}: {} has {} axes, not {}", operation, tensor, shape.rank(),
          order.size());
  std::vector<int64_t> sizes;
  Axes strides = tensor.strides();
  std::array<bool, kMaxRank> used{};
  for (const int given : order) {
    const int axis = checked_axis(operation, tensor, given);
    require(!std::exchange(used[axis], true), "{}: axis {} of {} is named twice", operation, axis, tensor);
    strides[shape.slot(static_cast<int>(sizes.size()))] = tensor.strides()[shape.slot(axis)];
    sizes.push_back(shape[axis]);
  }
  return view(operation, tensor, Shape(sizes), strides);
}

}  // namespace

const Node& Tensor::node() const {
  require(node_ != nullptr, "a tensor is needed, but an empty Tensor was given");
  return *node_;
}

Type Tensor::type() const { return node().type; }
const Shape& Tensor::shape() const { return node().shape; }
const Axes& Tensor::strides() const { return node().strides; }

bool Tensor::is_contiguous() const {
  const Axes expected = contiguous_strides(type(), shape());
  for (int axis = 0; axis < kMaxRank; ++axis) {
    if (shape().padded()[axis] > 1 && strides()[axis] != expected[axis]) return shape().elements() == 0;
  }
  return true;
}

Tensor Tensor::reshape(std::initializer_list<int64_t> sizes) const {
  std::vector<int64_t> all(sizes);
  if (const auto open = std::ranges::find(all, -1); open != all.end()) {
    *open = 1;
    *open = shape().elements() / std::max<int64_t>(Shape(all).elements(), 1);
  }
  return reshape(Shape(all));
}

Tensor Tensor::reshape(const Shape& shape) const {
  require(shape.elements() == this->shape().elements(), "reshape: {} cannot become {}", *this, shape);
  if (shape == this->shape()) return *this;
  return view("reshape", contiguous(*this), shape, contiguous_strides(type(), shape));
}

Tensor Tensor::permute(std::initializer_list<int> order) const {
  return permuted("permute", *this, {order.begin(), order.size()});
}

Tensor Tensor::transpose(int first, int second) const {
  std::vector<int> order(shape().rank());
  std::iota(order.begin(), order.end(), 0);
  std::swap(order[checked_axis("transpose", *this, first)], order[checked_axis("transpose", *this, second)]);
  return permuted("transpose", *this, order);
}

Tensor Tensor::slice(int axis, int64_t begin, int64_t end, int64_t step) const {
  axis = checked_axis("slice", *this, axis);
  require(0 <= begin && begin <= end && end <= shape()[axis] && step > 0,
          "slice: axis {} of {} has no indices {} to {} in steps of {}", axis, *this, begin, end, step);
  const int slot = shape().slot(axis);
  const int block_size = slot == 3 ? info(type()).block_size : 1;
  require(begin % block_size == 0, "slice: index {} is inside a block of {}", begin, *this);
  step = std::min(step, std::max<int64_t>(end - begin, 1));
  Axes stepped = strides();
  stepped[slot] *= step;
  return view("slice", *this, shape().with(axis, ceil_div(end - begin, step)), stepped,
              begin / block_size * strides()[slot]);
}

Tensor Tensor::broadcast_to(const Shape& shape) const {
  require(broadcast_shapes("broadcast_to", this->shape(), shape) == shape, "broadcast_to: {} cannot become {}", *this,
          shape);
  if (shape == this->shape()) return *this;
  return view("broadcast_to", *this, shape,
              Operand{.sizes = this->shape().padded(), .strides = strides()}.broadcast().strides);
}

Tensor Tensor::as_strided(const Shape& shape, const Axes& strides, int64_t offset) const {
  return view("as_strided", *this, shape, strides, offset);
}

Tensor input(const Shape& shape, Type type, std::string name) {
  auto node = std::make_shared<Node>(Node::Kind::kInput, type, shape);
  node->name = std::move(name);
  return Tensor(std::move(node));
}

std::string to_string(const Tensor& tensor) {
  if (!tensor) return "nothing";
  const Node& node = tensor.node();
  return fmt::format("{}{}{}{}", node.name, node.name.empty() ? "" : " ", node.type, node.shape);
}

}  // namespace nybble
