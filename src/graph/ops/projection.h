#pragma once

#include <optional>

#include "graph/ops/norm.h"
#include "graph/ops/rope.h"
#include "graph/ops/scalar.h"

namespace nybble {

/// The main fusion: a norm, then products that share its result, each with what follows it. With neither a norm nor an
/// epilogue it is one product, which a device must accept for any weight that it has packed.
///
/// Every tensor is contiguous. `x` is F32 [tokens, inputs] in some shape. Weights are matrices of either layout.
/// Weights, gains and biases do not change during a run, and no result overlaps anything that is read.
struct Projection {
  static constexpr size_t kMaxBranches = 3;

  struct Linear {
    Tensor weight;
    Tensor bias;  ///< F32 [outputs]
  };

  /// Its stages apply in the order of its members, and all but the first are optional.
  struct Branch {
    Linear linear;
    std::optional<Scalar> activation;
    Linear multiplier;              ///< A second product, which the activation gates.
    std::optional<Norm> head_norm;  ///< Its `x` has no memory, and only gives the shape.
    std::optional<Rope> rope;       ///< The same.
    Tensor residual;                ///< F32 [tokens, outputs], added.
    Tensor rows;                    ///< I32 or I64 [tokens]: the result is a table of any type that `set_rows` writes.
    Tensor result;                  ///< Otherwise F32 [tokens, outputs].

    int64_t outputs() const { return linear.weight.shape()[-2]; }
    /// Whether finishing an output takes a whole head or block of them.
    bool has_wide_stages() const { return head_norm || is_quantized(result.type()); }
  };

  Tensor x;
  std::optional<Norm> norm;  ///< Of `x`.
  std::vector<Branch> branches;

  int64_t tokens() const { return x.shape().rows(); }
  int64_t width() const { return x.shape()[-1]; }

  std::string name() const;
  std::vector<Tensor> inputs() const;
};

}  // namespace nybble
