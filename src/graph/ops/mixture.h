#pragma once

#include <optional>

#include "graph/ops/norm.h"
#include "graph/ops/scalar.h"

namespace nybble {

/// A fused layer of experts. Each token goes through the gated feed-forward networks of the `used` experts that it
/// scores highest, and their results are added up in the proportions of a softmax of the scores.
///
/// Every tensor is contiguous, and F32 but for the three stacks of weights, which may have any format and layout.
/// Weights and gains do not change during a run. The result is [tokens, width] in some shape.
struct Mixture {
  Tensor x;                  ///< [tokens, width] in some shape.
  std::optional<Norm> norm;  ///< Of `x`, and only with a router.
  Tensor router;             ///< [experts, width]: the scores are its product with the input,
  Tensor scores;             ///< or they are given, as [tokens, experts].
  int64_t used = 0;
  bool normalizes = false;  ///< Whether the softmax is over the chosen experts, and not over all.
  Tensor gate;              ///< [experts, inner, width]
  Scalar activation;
  Tensor up;        ///< [experts, inner, width]
  Tensor down;      ///< [experts, width, inner]
  Tensor residual;  ///< Added, if given.

  int64_t width() const { return gate.shape()[-1]; }
  int64_t inner() const { return gate.shape()[-2]; }
  int64_t experts() const { return gate.shape()[-3]; }
  int64_t tokens() const { return x.shape().elements() / width(); }

  std::string name() const {
    return (norm ? norm->name() + " > " : "") + (router ? "router > " : "") + "experts" + (residual ? "+residual" : "");
  }
  std::vector<Tensor> inputs() const {
    std::vector<Tensor> all = norm ? norm->inputs() : std::vector{x};
    all.insert(all.end(), {router, scores, gate, up, down, residual});
    return all;
  }
};

}  // namespace nybble
