// The parts that architectures share.
#pragma once

#include <optional>
#include <string>

#include "models/architecture.h"
#include "nybble/operations.h"

namespace nybble {

/// NAME.weight, and NAME.bias if the checkpoint has one.
struct Linear {
  Tensor weight;
  Tensor bias;

  static Linear load(Weights& weights, const std::string& name, int64_t outputs, int64_t inputs);
  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }
};

struct RmsNorm {
  Tensor gain;
  float epsilon;

  static RmsNorm load(Weights& weights, const std::string& name, int64_t width, float epsilon);
  Tensor operator()(const Tensor& x) const { return rms_norm(x, gain, epsilon); }
};

struct LayerNorm {
  Tensor gain;
  Tensor bias;
  float epsilon;

  static LayerNorm load(Weights& weights, const std::string& name, int64_t width, float epsilon);
  Tensor operator()(const Tensor& x) const { return layer_norm(x, gain, bias, epsilon); }
};

/// The table of tokens, and the matrix that scores them, which is that same table unless the checkpoint has another.
struct Embeddings {
  Tensor table;
  Linear head;

  static Embeddings load(Weights& weights, const Dimensions& size);
};

/// How one architecture's attention differs from another's.
struct AttentionStyle {
  int64_t window = 0;  ///< If positive, a token sees only the last so many.
  Pairing pairing = Pairing::kAdjacent;
  float head_norm_epsilon = 0;  ///< If positive, each head of the queries and keys has an RMS norm before RoPE.
};

/// Causal attention over the cache.
struct SelfAttention {
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  int64_t head_size;
  AttentionStyle style;

  /// Takes attn_q, attn_k and attn_v, or the three stacked in attn_qkv.
  static SelfAttention load(Weights& weights, const std::string& prefix, const Dimensions& size,
                            const AttentionStyle& style = {});
  Tensor operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Rotation& angles = {}) const;
};

/// down(gelu(up(x))).
struct FeedForward {
  Linear up;
  Linear down;

  static FeedForward load(Weights& weights, const std::string& prefix, const Dimensions& size);
  Tensor operator()(const Tensor& x) const { return down(gelu(up(x))); }
};

/// down(silu(gate(x)) * up(x)).
struct GatedFeedForward {
  Linear gate;
  Linear up;
  Linear down;

  static GatedFeedForward load(Weights& weights, const std::string& prefix, const Dimensions& size);
  Tensor operator()(const Tensor& x) const { return down(silu(gate(x)) * up(x)); }
};

/// Each token goes through the few gated feed-forward networks that the router scores best, in shares that add up to 1.
struct MixtureOfExperts {
  Linear router;
  Tensor gates;
  Tensor ups;
  Tensor downs;
  int64_t used;

  static MixtureOfExperts load(Weights& weights, const std::string& prefix, const Dimensions& size);
  Tensor operator()(const Tensor& x) const;
};

/// The rows whose logits are wanted. After the last attention, no other row affects anything.
inline Tensor wanted_rows(const Tensor& x, const Batch& batch) { return batch.wanted ? get_rows(x, batch.wanted) : x; }

}  // namespace nybble
