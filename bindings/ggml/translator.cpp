#include "translator.h"

#include <algorithm>

#include "nybble/operations/copies.h"
#include "rules/rule.h"

namespace nybble::ggml {
namespace {

const Rule& rule_for(const ggml_tensor& node) {
  static const auto kRules = [] {
    std::unordered_map<std::string_view, const Rule*> by_name;
    for (const std::span<const Rule> family :
         {array_rules(), elementwise_rules(), gradient_rules(), layer_rules(), window_rules()}) {
      for (const Rule& rule : family) by_name[rule.name] = &rule;
    }
    return by_name;
  }();
  const std::string_view name = ggml_op_desc(&node);
  const auto found = kRules.find(name);
  require(found != kRules.end(), "the operation {} is not supported", name);
  // A newer host gives an operation a new meaning by using a slot that used to be zero.
  const Rule& rule = *found->second;
  const auto is_unused = [](auto slots) { return std::ranges::none_of(slots, std::identity()); };
  require(is_unused(std::span(node.src).subspan(rule.sources)) &&
              is_unused(std::span(node.op_params).subspan(rule.parameters)),
          "{} has an argument that is not supported", name);
  return rule;
}

/// A rule's result in the node's shape and type.
Tensor fitted(const Tensor& result, const ggml_tensor& node) {
  require_hosts_rounding(result.type(), type_of(node));
  const Shape shape = shape_of(node);
  return cast(result.shape().padded() == shape.padded() ? result : result.reshape(shape), type_of(node));
}

/// The write in place that a view was taken after.
Tensor last_write(Tensor tensor) {
  while (tensor.node().kind == Node::Kind::kView) tensor = Tensor(tensor.node().inputs[0]);
  return tensor;
}

}  // namespace

void Translator::add(const ggml_tensor& node) {
  if (computes_nothing(node)) return;
  const Tensor result = rule_for(node).translate({*this, node});
  if (node.view_src != nullptr || !ggml_is_contiguous(&node)) return write(node, result);

  // A rule with nothing to do may hand back a source, which a later node could overwrite.
  const Tensor value = fitted(result, node);
  const bool is_new = std::ranges::none_of(node.src, [&](const ggml_tensor* source) {
    const auto known = source != nullptr ? roots_.find(&root_of(*source)) : roots_.end();
    return known != roots_.end() && known->second.whole.node().owner == value.node().owner;
  });
  store(node);  // A benchmark lists one node many times, and each has to run.
  roots_[&node] = {is_new ? contiguous(value) : copy(value)};
}

void Translator::write(const ggml_tensor& node, const Tensor& result) {
  const ggml_tensor& host_root = root_of(node);
  const Tensor destination = read(node);
  Root& root = roots_.at(&host_root);
  const Tensor whole = root.whole;
  std::erase_if(rotations_, [&](const auto& known) {
    return std::ranges::any_of(std::span(known.first->src).subspan(1), [&](const ggml_tensor* source) {
      return source != nullptr && &root_of(*source) == &host_root;
    });
  });

  const bool is_written = result.node().owner == whole.node().owner;
  if (!is_written && root.is_value() && destination.is(whole) && result.node().operation) {
    root = {fitted(result, node)};  // All of a value is replaced, which takes no copy.
    return;
  }
  require_hosts_rounding(result.type(), destination.type());
  const auto value = [&] {
    return result.shape().padded() == destination.shape().padded() ? result : fitted(result, node);
  };
  const Tensor written = is_written ? last_write(result) : assign(destination, value());
  if (root.is_value()) {
    root = {written.as_strided(whole.shape(), whole.strides(), whole.node().offset - written.node().offset)};
  } else if (written.node().writes_in_place()) {
    effects_.push_back(written);
  }
}

void Translator::store(const ggml_tensor& root) {
  const auto known = roots_.find(&root);
  if (known == roots_.end() || !known->second.is_value()) return;
  effects_.push_back(assign(storage_.array(root), known->second.whole));
  roots_.erase(known);
}

Tensor Translator::read(const ggml_tensor& tensor) {
  const Shape shape = shape_of(tensor);
  Root& root = roots_[&root_of(tensor)];
  if (!root.whole) root.whole = storage_.array(root_of(tensor));
  if (shape.padded() == root.whole.shape().padded() && ggml_is_contiguous(&tensor)) return root.whole;
  Tensor& view = root.views[&tensor];
  if (!view) view = root.whole.as_strided(shape, strides_of(tensor), static_cast<int64_t>(tensor.view_offs));
  return view;
}

Tensor Translator::read_weight(const ggml_tensor& tensor, int rank) {
  const Tensor packed = weight_shape(tensor).rank() == rank ? storage_.weight(tensor) : Tensor();
  return packed ? packed : read(tensor);
}

Rotation& Translator::rotation_for(const ggml_tensor& node) {
  const auto known = std::ranges::find_if(rotations_, [&](const auto& entry) {
    const ggml_tensor& other = *entry.first;
    return other.src[1] == node.src[1] && other.src[2] == node.src[2] &&
           std::ranges::equal(other.op_params, node.op_params);
  });
  return (known != rotations_.end() ? *known : rotations_.emplace_back(&node, Rotation{})).second;
}

}  // namespace nybble::ggml
