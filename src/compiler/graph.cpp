#include "compiler/graph.h"

#include <algorithm>

namespace nybble {

Graph::Graph(const std::vector<Tensor>& outputs) {
  const auto visit = [&](const Tensor& tensor) -> Facts& {
    const auto [entry, is_new] = facts_.try_emplace(&tensor.node());
    if (is_new) tensors_.push_back(tensor);
    return entry->second;
  };
  for (const Tensor& output : outputs) visit(output).is_output = true;
  for (size_t visited = 0; visited < tensors_.size();) {
    for (const Tensor& input : tensors_[visited++].node().inputs) visit(input);
  }
  std::ranges::sort(tensors_, {}, [](const Tensor& tensor) { return tensor.node().order; });
  for (size_t position = 0; position < tensors_.size(); ++position) {
    const Node& node = tensors_[position].node();
    facts_[&node].position = position;
    for (const Tensor& input : node.inputs) facts_[&input.node()].users.push_back(tensors_[position]);
    if (node.writes_in_place()) facts_[node.owner].is_overwritten = true;
  }
}

Tensor Graph::sole_user(const Tensor& tensor) const {
  const Facts& known = facts(tensor);
  return known.users.size() == 1 && !known.is_output && !is_overwritten(tensor) ? known.users[0] : Tensor();
}

bool Graph::is_constant(const Tensor& tensor) const {
  return tensor.node().owner->is_stored() && !is_overwritten(tensor);
}

}  // namespace nybble
