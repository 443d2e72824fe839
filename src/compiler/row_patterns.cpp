// The fusions that make one pass of several element-wise ones.
#include "compiler/chain.h"
#include "compiler/patterns.h"

namespace nybble {

void fuse_norm(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Norm* norm = start.node().operation.as<Norm>();
  if (norm == nullptr) return;
  Chain chain(graph, start);
  const Norm fused = take_gain_and_bias(chain, *norm);
  if (chain.members().size() > 1) offer({{Operation(fused), {chain.tip()}}, chain.members()});
}

void fuse_maps(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Map* first = start.node().operation.as<Map>();
  if (first == nullptr) return;
  Map fused = *first;
  Chain chain(graph, start);
  std::vector<Fusion> longest_last;
  // A narrower type would round on the way, and a larger shape would compute each element many times.
  while (chain.tip().type() == Type::F32) {
    const Map* next = chain.next<Map>();
    if (next == nullptr || chain.next_tensor().shape().padded() != start.shape().padded()) break;
    if (fused.links.size() + next->links.size() > Map::kMaxLinks) break;
    if (!next->links.empty()) fused.links.push_back(link_from(*next, chain.tip()));
    chain.advance();
    if (fused.links.empty()) continue;  // Two conversions are not one: the value between them is rounded.
    longest_last.push_back({{Operation(fused), {chain.tip()}}, chain.members()});
  }
  while (!longest_last.empty() && !offer(longest_last.back())) longest_last.pop_back();
}

}  // namespace nybble
