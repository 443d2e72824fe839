#include "compiler/graph.h"

#include <algorithm>

namespace nybble {

bool overlap(const Node* a, const Node* b) {
  if (a == b || !a->is_stored() || !b->is_stored()) return a == b;
  return a->buffer.get() < b->buffer.get() + b->bytes() && b->buffer.get() < a->buffer.get() + a->bytes();
}

Graph::Graph(const std::vector<Tensor>& outputs) {
  std::vector<std::pair<uint64_t, const Tensor*>> by_order;
  const auto visit = [&](const Tensor& tensor) -> Facts& {
    const auto [entry, is_new] = facts_.try_emplace(&tensor.node());
    if (is_new) by_order.emplace_back(entry->first->order, &tensor);
    return entry->second;
  };
  for (const Tensor& output : outputs) visit(output).is_output = true;
  for (size_t visited = 0; visited < by_order.size();) {
    for (const Tensor& input : by_order[visited++].second->node().inputs) ++visit(input).user_count;
  }
  std::ranges::sort(by_order);

  tensors_.reserve(by_order.size());
  for (const auto& [order, tensor] : by_order) {
    const Node& node = tensor->node();
    Facts& known = facts_.at(&node);
    known.position = tensors_.size();
    tensors_.push_back(*tensor);
    // Its users come later, and count themselves again as they take their places.
    known.first_user = users_.size();
    users_.resize(users_.size() + std::exchange(known.user_count, 0));
    for (const Tensor& input : node.inputs) {
      Facts& used = facts_.at(&input.node());
      users_[used.first_user + used.user_count++] = *tensor;
    }
    if (!node.writes_in_place()) continue;
    facts_.at(node.owner).is_overwritten = true;
    writes_.push_back(*tensor);
  }
}

Tensor Graph::sole_user(const Tensor& tensor) const {
  const Facts& known = facts(tensor);
  return known.user_count == 1 && !known.is_output && !is_overwritten(tensor) ? users_[known.first_user] : Tensor();
}

std::vector<Tensor> Graph::writes_to(const Tensor& tensor) const {
  std::vector<Tensor> writes;
  std::ranges::copy_if(writes_, std::back_inserter(writes),
                       [&](const Tensor& write) { return overlap(write.node().owner, tensor.node().owner); });
  return writes;
}

bool Graph::is_constant(const Tensor& tensor) const {
  return tensor.node().owner->is_stored() && !is_overwritten(tensor);
}

}  // namespace nybble
