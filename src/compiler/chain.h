#pragma once

#include <optional>

#include "compiler/graph.h"
#include "graph/ops/map.h"
#include "graph/ops/norm.h"

namespace nybble {

/// Follows a value forward for as long as it has one user, which is how patterns recognize what they can absorb.
class Chain {
 public:
  Chain(const Graph& graph, const Tensor& start) : graph_(&graph), members_{start}, tip_(start) {}

  /// The computed tensors so far.
  const std::vector<Tensor>& members() const { return members_; }
  /// The last of them, or a reshape of it.
  const Tensor& tip() const { return tip_; }

  /// The operation of the tip's only user, if it is an Op.
  template <class Op>
  const Op* next() const {
    const Tensor user = graph_->sole_user(tip_);
    return user ? user.node().operation.as<Op>() : nullptr;
  }
  Tensor next_tensor() const { return graph_->sole_user(tip_); }
  /// The next operation as a link applied to the tip, if it is one element-wise function that keeps shape and type.
  std::optional<Map::Link> next_link() const;

  /// Absorbs the next operation.
  void advance();
  void skip_reshapes();
  /// Absorbs the next operation if it applies `function` with a constant F32 row, and gives that row.
  Tensor take_row(Function function);

 private:
  const Graph* graph_;
  std::vector<Tensor> members_;
  Tensor tip_;
};

/// The norm at the tip of `chain`, with the gain and bias that follow, which the chain absorbs.
Norm take_gain_and_bias(Chain& chain, Norm norm);

/// The only link of `map`, seen from `operand`, which is one of its two inputs.
Map::Link link_from(const Map& map, const Tensor& operand);

bool is_contiguous_f32(const Tensor& tensor, int64_t elements);

}  // namespace nybble
