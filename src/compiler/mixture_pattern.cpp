// The fusion that makes a Mixture. It starts at the experts' last product, and looks back to the router and forward to
// the sum.
#include <algorithm>

#include "compiler/chain.h"
#include "compiler/patterns.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/mixture.h"
#include "graph/ops/product.h"
#include "graph/ops/reduce.h"
#include "graph/ops/rows.h"
#include "graph/ops/softmax.h"
#include "graph/ops/sort.h"

namespace nybble {
namespace {

/// What a tensor is a reshape of.
Tensor unshaped(Tensor tensor) {
  while (tensor.node().kind == Node::Kind::kView && tensor.is_contiguous()) {
    const Tensor viewed = tensor.node().inputs[0];
    if (!is_contiguous_f32(viewed, tensor.shape().elements()) || viewed.node().offset != tensor.node().offset) break;
    tensor = viewed;
  }
  return tensor;
}

Tensor unviewed(Tensor tensor) {
  while (tensor.node().kind == Node::Kind::kView) tensor = Tensor(tensor.node().inputs[0]);
  return tensor;
}

/// Whether `part` is the `count` columns from `first` on of `whole`, taken as a matrix of `rows` rows of words.
bool is_columns(const Tensor& part, const Tensor& whole, int64_t rows, int64_t first, int64_t count) {
  return unviewed(part).is(whole) && part.node().offset == first * 4 &&
         part.shape().padded() == Axes{1, 1, rows, count} && has_contiguous_rows(part) &&
         (rows == 1 || part.strides()[2] * rows == whole.shape().elements() * 4);
}

class MixtureMatcher {
 public:
  explicit MixtureMatcher(const Graph& graph) : graph_(graph) {}

  /// All from the scores to the result.
  bool take_experts(const Tensor& last_product) {
    const auto* down = take<ExpertProduct>(last_product);
    tokens_ = down->ids.shape()[0];
    op_.used = down->ids.shape()[1];
    op_.down = down->weights;
    ranking_ = unviewed(down->ids);
    Chain chain(graph_, last_product);
    if (op_.used < 2 || !is_chosen(down->ids) || !take_gated(down->x) || !take_ranking() || !take_weighting(chain) ||
        !take_sum(chain.tip()))
      return false;
    return std::ranges::all_of(std::array{op_.gate, op_.up, op_.down}, [&](const Tensor& weights) {
      return graph_.is_constant(weights) && weights.shape()[-3] == op_.scores.shape()[-1];
    });
  }

  bool take_router() {
    const auto* product = take<Product>(op_.scores);
    if (product == nullptr || !unshaped(product->x).is(op_.x) || !graph_.is_constant(product->weight) ||
        product->weight.shape().padded() != Axes{1, 1, op_.experts(), op_.width()} ||
        !is_contiguous_f32(product->weight, op_.experts() * op_.width()))
      return false;
    op_.router = product->weight;
    op_.scores = {};
    return true;
  }

  bool take_norm() {
    const Map* gain = op_.x.node().operation.as<Map>();
    const Tensor start = gain != nullptr ? gain->source : op_.x;
    const Norm* bare = start.node().operation.as<Norm>();
    if (bare == nullptr || !bare->x.is_contiguous() || start.shape()[-1] != op_.width()) return false;
    Chain chain(graph_, start);
    op_.norm = take_gain_and_bias(chain, *bare);
    members_.insert(members_.end(), chain.members().begin(), chain.members().end());
    return std::exchange(op_.x, bare->x).is(chain.tip());
  }

  bool offer_to(const Offer& offer) const {
    const auto is_needed = [&](const Tensor& member) { return !member.is(result_) && is_needed_outside(member); };
    return std::ranges::none_of(members_, is_needed) && offer({{Operation(op_), {result_}}, members_});
  }

 private:
  /// Absorbs the operation behind a tensor, if it is an Op.
  template <class Op>
  const Op* take(const Tensor& tensor) {
    const Tensor made = unshaped(tensor);
    const Op* op = made.node().operation.as<Op>();
    if (op != nullptr) members_.push_back(made);
    return op;
  }

  /// The same for one element-wise function of F32, whose first argument has the shape of its result.
  const Map* take_function(const Tensor& tensor, std::optional<Function> function = {}) {
    const Tensor made = unshaped(tensor);
    const Map* map = made.node().operation.as<Map>();
    const bool fits = map != nullptr && map->links.size() == 1 && made.type() == Type::F32 &&
                      map->source.shape().padded() == made.shape().padded() && !map->links[0].other_first &&
                      (function ? map->links[0].scalar.function == function : !map->links[0].other);
    return fits ? take<Map>(made) : nullptr;
  }

  const Softmax* take_softmax(const Tensor& tensor) {
    const auto* softmax = unshaped(tensor).node().operation.as<Softmax>();
    const bool is_plain = softmax != nullptr && softmax->scale == 1 && !softmax->mask && !softmax->sinks;
    return is_plain ? take<Softmax>(tensor) : nullptr;
  }

  bool is_chosen(const Tensor& ids) const { return is_columns(ids, ranking_, tokens_, 0, op_.used); }

  bool take_gated(const Tensor& hidden) {
    const Map* product = take_function(hidden, Function::kMultiply);
    const Map* activation = product != nullptr ? take_function(product->source) : nullptr;
    if (activation == nullptr || product->links[0].other.shape().padded() != product->source.shape().padded())
      return false;
    const auto* gate = take<ExpertProduct>(activation->source);
    const auto* up = take<ExpertProduct>(product->links[0].other);
    if (gate == nullptr || up == nullptr) return false;
    op_.x = unshaped(gate->x);
    op_.gate = gate->weights;
    op_.activation = activation->links[0].scalar;
    op_.up = up->weights;
    return is_chosen(gate->ids) && is_chosen(up->ids) && gate->x.shape()[1] == 1 && unshaped(up->x).is(op_.x) &&
           op_.up.shape() == op_.gate.shape() && op_.down.shape()[-1] == op_.inner() &&
           op_.down.shape()[-2] == op_.width() && hidden.shape()[1] == op_.used;
  }

  /// A softmax keeps the order of the scores, so it may come before the ranking.
  bool take_ranking() {
    const auto* sort = take<Sort>(ranking_);
    if (sort == nullptr || !sort->descending || sort->x.shape().rows() != tokens_) return false;
    ranked_ = unshaped(sort->x);
    const Softmax* softmax = take_softmax(ranked_);
    has_probabilities_ = softmax != nullptr;
    op_.scores = has_probabilities_ ? softmax->x : sort->x;
    return op_.scores.shape().rows() == tokens_;
  }

  bool take_weighting(Chain& chain) {
    const std::optional<Map::Link> link = chain.next_link();
    if (!link || link->scalar.function != Function::kMultiply ||
        link->other.shape().padded() != Axes{1, tokens_, op_.used, 1})
      return false;
    chain.advance();
    members_.push_back(chain.tip());
    const Tensor picked = has_probabilities_ ? take_division(link->other) : take_last_softmax(link->other);
    const auto* rows = picked ? take<GetRows>(picked) : nullptr;
    return rows != nullptr && is_chosen(rows->indices) && unshaped(rows->table).is(ranked_) &&
           rows->table.shape().padded() == Axes{1, tokens_, op_.experts(), 1};
  }

  /// These two give the chosen experts' entries of what was ranked, or nothing if the shares come about otherwise.
  Tensor take_last_softmax(const Tensor& shares) {
    const Softmax* softmax = take_softmax(shares);
    op_.normalizes = true;
    return softmax != nullptr && softmax->x.shape()[-1] == op_.used ? softmax->x : Tensor();
  }

  Tensor take_division(const Tensor& shares) {
    const Map* division = take_function(shares, Function::kDivide);
    if (division == nullptr) return shares;
    op_.normalizes = true;
    Tensor total = division->links[0].other;
    const Shape& shape = division->source.shape();
    const int axis = shape[-1] == op_.used ? -1 : -2;
    if (shape[axis] != op_.used || total.shape().padded() != shape.with(axis, 1).padded()) return {};
    // The greatest probabilities add up to no less than their even share, so a lower floor changes nothing.
    if (const Map* clamp = take_function(total, Function::kClamp)) {
      const auto& bounds = clamp->links[0].scalar.constants;
      if (bounds[0] * static_cast<float>(op_.experts()) > 0.5F || bounds[1] < 2) return {};
      total = clamp->source;
    }
    const auto* sum = take<Reduce>(total);
    return sums_over_used(sum) && unshaped(sum->x).is(unshaped(division->source)) ? division->source : Tensor();
  }

  bool sums_over_used(const Reduce* sum) const {
    return sum != nullptr && sum->kind == Reduce::Kind::kSum && sum->factor == 1 && sum->x.shape()[-1] == op_.used;
  }

  /// The sum over each token's experts, and a residual.
  bool take_sum(const Tensor& weighted) {
    if (graph_.users(weighted).empty()) return false;
    const Tensor view = graph_.users(weighted)[0];
    Chain chain(graph_, view);
    if (!(is_slot(view, weighted, 0) ? take_additions(chain, weighted) : take_reduction(chain, weighted))) return false;
    chain.skip_reshapes();
    if (const std::optional<Map::Link> link = chain.next_link();
        link && link->scalar.function == Function::kAdd && is_contiguous_f32(link->other, tokens_ * op_.width())) {
      op_.residual = link->other;
      chain.advance();
    }
    members_.insert(members_.end(), chain.members().begin() + 1, chain.members().end());
    result_ = members_.back();
    return true;
  }

  bool is_slot(const Tensor& view, const Tensor& weighted, int64_t slot) const {
    return is_columns(view, weighted, tokens_, slot * op_.width(), op_.width());
  }

  bool take_additions(Chain& chain, const Tensor& weighted) const {
    for (int64_t slot = 1; slot < op_.used; ++slot, chain.advance()) {
      const std::optional<Map::Link> link = chain.next_link();
      if (!link || link->scalar.function != Function::kAdd || !is_slot(link->other, weighted, slot)) return false;
    }
    return true;
  }

  bool take_reduction(Chain& chain, const Tensor& weighted) const {
    const Tensor transposed = weighted.transpose();
    const Map* copy = chain.next<Map>();
    if (copy == nullptr || !copy->links.empty() || !unviewed(chain.tip()).is(weighted) ||
        chain.tip().strides() != transposed.strides() || chain.tip().shape() != transposed.shape())
      return false;
    chain.advance();
    if (!sums_over_used(chain.next<Reduce>())) return false;
    chain.advance();
    return true;
  }

  bool is_needed_outside(const Tensor& tensor) const {
    const auto is_outside = [&](const Tensor& user) {
      if (user.node().kind == Node::Kind::kView) return is_needed_outside(user);
      return std::ranges::none_of(members_, [&](const Tensor& member) { return member.is(user); });
    };
    return graph_.is_output(tensor) || graph_.is_overwritten(tensor) ||
           std::ranges::any_of(graph_.users(tensor), is_outside);
  }

  const Graph& graph_;
  Mixture op_;
  std::vector<Tensor> members_;
  Tensor result_;
  int64_t tokens_ = 0;
  Tensor ranking_;
  Tensor ranked_;
  bool has_probabilities_ = false;
};

}  // namespace

void fuse_mixture(const Graph& graph, const Tensor& start, const Offer& offer) {
  if (start.node().operation.as<ExpertProduct>() == nullptr) return;
  MixtureMatcher given_scores(graph);
  if (!given_scores.take_experts(start)) return;
  if (MixtureMatcher routed = given_scores; routed.take_router()) {
    if (MixtureMatcher normed = routed; normed.take_norm() && normed.offer_to(offer)) return;
    if (routed.offer_to(offer)) return;
  }
  given_scores.offer_to(offer);
}

}  // namespace nybble
