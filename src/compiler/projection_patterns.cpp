// The fusions that make a Projection.
#include <algorithm>

#include "compiler/chain.h"
#include "compiler/patterns.h"
#include "graph/ops/product.h"
#include "graph/ops/projection.h"
#include "graph/ops/rows.h"

namespace nybble {
namespace {

/// How much of what follows a product a branch takes in. A device that declines one may accept the next.
enum class Reach : uint8_t { kEverything, kNoWideStages, kNoRope, kProductOnly };

/// The tensor's product, if it can be part of a Projection.
const Product* projectable(const Graph& graph, const Tensor& tensor) {
  const Product* product = tensor.node().operation.as<Product>();
  if (product == nullptr) return nullptr;
  const auto& [x, weight] = *product;
  const bool is_matrix = weight.shape().rows() == weight.shape()[-2] && weight.shape().elements() > 0;
  return is_matrix && weight.is_contiguous() && graph.is_constant(weight) && is_contiguous_f32(x, x.shape().elements())
             ? product
             : nullptr;
}

/// Gathers branches that share one input.
class Builder {
 public:
  Builder(const Graph& graph, Tensor input, Reach reach) : graph_(graph), input_(std::move(input)), reach_(reach) {}

  /// Adds a product of the input.
  void add(const Tensor& product) {
    Chain chain(graph_, product);
    Projection::Branch branch{.linear = take_linear(chain)};
    if (reach_ != Reach::kProductOnly) take_epilogue(chain, branch);
    branch.result = chain.members().back();
    branches_.push_back(std::move(branch));
    absorb(chain);
  }

  void absorb(const Chain& chain) { members_.insert(members_.end(), chain.members().begin(), chain.members().end()); }

  bool offer_to(const Offer& offer, const std::optional<Norm>& norm = {}) const {
    if (branches_.size() > Projection::kMaxBranches) return false;
    std::vector<Tensor> results;
    results.reserve(branches_.size());
    for (const Projection::Branch& branch : branches_) results.push_back(branch.result);
    return offer({{Operation(Projection{norm ? norm->x : input_, norm, branches_}), results}, members_});
  }

  /// Whether a product is the second of a gated pair, so that its partner will bring it along.
  bool is_multiplier(const Tensor& product) const {
    return std::ranges::any_of(graph_.users(input_), [&](const Tensor& partner) {
      if (!shares_input(partner)) return false;
      Chain chain(graph_, partner);
      take_linear(chain);
      const std::optional<Chain> multiplier = take_activation(chain) ? find_multiplier(chain) : std::nullopt;
      return multiplier && multiplier->members()[0].is(product);
    });
  }

  bool shares_input(const Tensor& tensor) const {
    const Product* product = projectable(graph_, tensor);
    return product != nullptr && product->x.is(input_);
  }

 private:
  Projection::Linear take_linear(Chain& chain) const {
    const Tensor weight = projectable(graph_, chain.tip())->weight;
    return {weight, reach_ == Reach::kProductOnly ? Tensor() : chain.take_row(Function::kAdd)};
  }

  static std::optional<Scalar> take_activation(Chain& chain) {
    const std::optional<Map::Link> link = chain.next_link();
    if (!link || link->other) return std::nullopt;
    chain.advance();
    return link->scalar;
  }

  /// The product of the same input, with no more than a bias, that multiplies the tip next.
  std::optional<Chain> find_multiplier(const Chain& gate) const {
    const std::optional<Map::Link> link = gate.next_link();
    if (!link || link->scalar.function != Function::kMultiply || link->other.shape() != gate.tip().shape())
      return std::nullopt;
    for (const Tensor& candidate : graph_.users(input_)) {
      if (!shares_input(candidate)) continue;
      Chain chain(graph_, candidate);
      take_linear(chain);
      if (chain.tip().is(link->other) && chain.next_tensor()) return Chain(graph_, candidate);
    }
    return std::nullopt;
  }

  void take_epilogue(Chain& chain, Projection::Branch& branch) {
    branch.activation = take_activation(chain);
    if (std::optional<Chain> multiplier = branch.activation ? find_multiplier(chain) : std::nullopt) {
      branch.multiplier = take_linear(*multiplier);
      absorb(*multiplier);
      chain.advance();
    }
    chain.skip_reshapes();
    const int64_t tokens = input_.shape().rows();
    if (const Norm* norm = chain.next<Norm>();
        norm != nullptr && reach_ == Reach::kEverything && is_in_heads(chain.tip(), branch.outputs())) {
      chain.advance();
      branch.head_norm = take_gain_and_bias(chain, *norm);
      chain.skip_reshapes();
    }
    if (const Rope* rope = chain.next<Rope>(); rope != nullptr && reach_ < Reach::kNoRope && rope->x.is(chain.tip()) &&
                                               rope->x.shape()[-3] == tokens && rope->x.shape()[-4] == 1) {
      branch.rope = *rope;
      chain.advance();
      chain.skip_reshapes();
    }
    if (const std::optional<Map::Link> link = chain.next_link();
        link && link->scalar.function == Function::kAdd &&
        is_contiguous_f32(link->other, chain.tip().shape().elements())) {
      branch.residual = link->other;
      chain.advance();
      chain.skip_reshapes();
    }
    if (const SetRows* set = chain.next<SetRows>();
        set != nullptr && sets_one_row_a_token(*set, chain.next_tensor(), tokens)) {
      branch.rows = set->indices;
      chain.advance();
    }
  }

  /// A norm of whole rows is left for the products that follow it.
  static bool is_in_heads(const Tensor& y, int64_t outputs) {
    return y.shape()[-2] * y.shape()[-1] == outputs && y.shape()[-1] < outputs;
  }

  bool sets_one_row_a_token(const SetRows& set, const Tensor& table, int64_t tokens) const {
    return (is_float(table.type()) || (is_quantized(table.type()) && reach_ == Reach::kEverything)) &&
           table.is_contiguous() && set.indices.is_contiguous() && set.rows.shape().rows() == tokens &&
           set.rows.shape()[-2] == tokens;
  }

  const Graph& graph_;
  Tensor input_;
  Reach reach_;
  std::vector<Projection::Branch> branches_;
  std::vector<Tensor> members_;
};

}  // namespace

void fuse_projections(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Norm* bare = start.node().operation.as<Norm>();
  if (bare == nullptr || !bare->x.is_contiguous()) return;
  Chain prologue(graph, start);
  const Norm norm = take_gain_and_bias(prologue, *bare);
  const std::span<const Tensor> products = graph.users(prologue.tip());
  if (graph.is_output(prologue.tip()) || products.size() > 2 * Projection::kMaxBranches) return;
  for (const Reach reach : {Reach::kEverything, Reach::kNoWideStages, Reach::kNoRope, Reach::kProductOnly}) {
    Builder builder(graph, prologue.tip(), reach);
    if (!std::ranges::all_of(products, [&](const Tensor& user) { return builder.shares_input(user); })) return;
    builder.absorb(prologue);
    for (const Tensor& product : products) {
      if (reach == Reach::kProductOnly || !builder.is_multiplier(product)) builder.add(product);
    }
    if (builder.offer_to(offer, norm)) return;
  }
}

void fuse_epilogue(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Product* product = projectable(graph, start);
  if (product == nullptr) return;
  for (const Reach reach : {Reach::kEverything, Reach::kNoWideStages, Reach::kNoRope}) {
    Builder builder(graph, product->x, reach);
    if (graph.users(product->x).size() <= 2 * Projection::kMaxBranches && builder.is_multiplier(start)) return;
    builder.add(start);
    if (builder.offer_to(offer)) return;
  }
}

void lone_projection(const Graph& graph, const Tensor& start, const Offer& offer) {
  const Product* product = projectable(graph, start);
  if (product == nullptr) return;
  Builder builder(graph, product->x, Reach::kProductOnly);
  builder.add(start);
  builder.offer_to(offer);
}

}  // namespace nybble
