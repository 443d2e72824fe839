#include "survey.h"

#include <algorithm>

#include "graph/memory.h"

namespace nybble::ggml {
namespace {

template <class... Values>
void append(std::string& bytes, const Values&... values) {
  (bytes.append(reinterpret_cast<const char*>(&values), sizeof(Values)), ...);
}

}  // namespace

Survey::Survey(const HostGraph& graph) {
  facts_.reserve(2 * graph.nodes.size());
  for (const ggml_tensor* node : graph.nodes) {
    append(signature_, visit(*node).number, node->op, node->op_params, node->flags);
    for (const ggml_tensor* source : node->src) {
      if (source != nullptr) ++visit(*source).uses;
      append(signature_, source != nullptr ? visit(*source).number : -1);
    }
  }

  for (const ggml_tensor* node : graph.nodes) {
    const int uses = visit(*node).uses;
    const bool is_last_word = uses == std::ranges::count(node->src, node);  // A cast is its own second source.
    if (is_last_word || uses != graph.uses(*node) || (node->flags & GGML_TENSOR_FLAG_OUTPUT) != 0 ||
        !is_transient(*node)) {
      keep(*node);
    }
  }
  // A host that watches a graph, as llama-imatrix does, cuts it after a node and then reads that node's sources.
  if (graph.uid == 0 && !graph.nodes.empty()) {
    for (const ggml_tensor* source : graph.nodes.back()->src) {
      if (source != nullptr) keep(*source);
    }
  }
}

Survey::Facts& Survey::visit(const ggml_tensor& tensor) {
  const auto [entry, is_new] = facts_.try_emplace(&tensor, Facts{static_cast<int>(facts_.size())});
  Facts& facts = entry->second;
  if (is_new) append(signature_, visit(root_of(tensor)).number, tensor.type, tensor.ne, tensor.nb, tensor.data);
  return facts;
}

void Survey::keep(const ggml_tensor& tensor) {
  Facts& facts = visit(root_of(tensor));
  facts.is_kept = true;
  append(signature_, facts.number);
}

std::string kind_of(const ggml_tensor& node) {
  std::string kind;
  const auto describe = [&](const ggml_tensor& tensor) {
    append(kind, tensor.type, tensor.ne, tensor.nb, tensor.view_offs % Memory::kAlignment, tensor.op,
           tensor.view_src != nullptr, is_transient(tensor));
  };
  describe(node);
  append(kind, node.op_params);
  for (const ggml_tensor* source : node.src) {
    append(kind, source != nullptr);
    if (source != nullptr) describe(*source);
  }
  return kind;
}

}  // namespace nybble::ggml
