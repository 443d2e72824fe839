#include "storage.h"

#include <algorithm>

namespace nybble::ggml {

Shape weight_shape(const ggml_tensor& tensor) {
  return tensor.ne[2] == 1 ? Shape{tensor.ne[1], tensor.ne[0]} : Shape{tensor.ne[2], tensor.ne[1], tensor.ne[0]};
}

std::optional<int64_t> packed_room(const Backend& backend, const ggml_tensor& tensor) {
  // Room is set aside before anything says which tensors are weights, so those that would swell get none.
  constexpr int64_t kSmallBytes = 16 << 10;
  const bool is_leaf = tensor.op == GGML_OP_NONE && tensor.view_src == nullptr;
  if (!is_leaf || tensor.ne[3] != 1 || ggml_is_empty(&tensor) || !ggml_is_contiguous(&tensor)) return std::nullopt;
  const auto type = std::ranges::find(all_types(), static_cast<Type>(tensor.type), &TypeInfo::type);
  if (type == all_types().end() || !(is_float(type->type) || is_quantized(type->type))) return std::nullopt;
  const auto plain = static_cast<int64_t>(ggml_nbytes(&tensor));
  const std::optional<int64_t> packed = backend.packed_bytes(type->type, weight_shape(tensor));
  if (!packed || *packed > plain + plain / 2 + kSmallBytes) return std::nullopt;
  return std::max(*packed, plain);
}

Tensor borrowed(const Device& device, std::byte* address, Type type, const Shape& shape, Layout layout) {
  auto node = std::make_shared<Node>(layout == Layout::kPacked ? Node::Kind::kWeight : Node::Kind::kArray, type, shape);
  node->buffer = Buffer(Buffer(), address);
  node->home = device.backend().get();
  node->layout = layout;
  return Tensor(std::move(node));
}

Tensor Storage::array(const ggml_tensor& root) {
  const TypeInfo& block = info(type_of(root));
  const auto blocks = static_cast<int64_t>(ggml_nbytes(&root)) / block.block_bytes;
  const Shape shape = ggml_is_contiguous(&root) ? shape_of(root) : Shape{blocks * block.block_size};
  return borrowed(device_, address_of(root), block.type, shape);
}

Tensor Storage::weight(const ggml_tensor& root) {
  if (is_transient(root) || !packed_room(*device_.backend(), root)) return {};
  return borrowed(device_, address_of(root), type_of(root), weight_shape(root), Layout::kPacked);
}

Tensor Storage::constant(const Shape& shape, const std::vector<float>& /*values*/) {
  return borrowed(device_, nullptr, Type::F32, shape);
}

}  // namespace nybble::ggml
