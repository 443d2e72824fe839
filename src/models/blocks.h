// The parts that architectures share.
#pragma once

#include <functional>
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
  /// Several that are stored one above the other. Kept apart, each can fuse with what follows it.
  static std::vector<Linear> load_stacked(Weights& weights, const std::string& name,
                                          const std::vector<int64_t>& outputs, int64_t inputs);
  Tensor operator()(const Tensor& x) const { return linear(x, weight, bias); }
};

struct RmsNorm {
  Tensor gain;
  float epsilon = 0;

  /// Over the model's width, unless another is given.
  static RmsNorm load(Weights& weights, const std::string& name, const Dimensions& size, int64_t width = 0);
  Tensor operator()(const Tensor& x) const { return rms_norm(x, gain, epsilon); }
};

struct LayerNorm {
  Tensor gain;
  Tensor bias;
  float epsilon = 0;

  static LayerNorm load(Weights& weights, const std::string& name, const Dimensions& size);
  Tensor operator()(const Tensor& x) const { return layer_norm(x, gain, bias, epsilon); }
};

/// The table of tokens, and the matrix that scores them, which is that same table unless the checkpoint has another.
struct Embeddings {
  Tensor table;
  Linear head;

  static Embeddings load(Weights& weights, const Dimensions& size);
};

/// How one layer's attention differs from Llama's.
struct AttentionStyle {
  int64_t window = 0;  ///< If positive, a token sees only the last so many.
  Pairing pairing = Pairing::kAdjacent;
  std::optional<float> scale;
  bool norms_heads = false;  ///< Of the queries and keys, before RoPE.
  bool norms_values = false;
  bool has_sinks = false;
  bool has_gate = false;         ///< Each head's query is followed by as many gates for its result.
  bool keys_are_values = false;  ///< One product makes both.
  bool borrows_cache = false;    ///< It has only queries, for an earlier layer's keys and values.
};

/// Attention over the cache.
struct SelfAttention {
  AttentionStyle style;
  Dimensions size;
  Linear query;
  Linear key;
  Linear value;
  Linear output;
  std::optional<RmsNorm> query_norm;
  std::optional<RmsNorm> key_norm;
  Tensor sinks;

  /// Takes attn_q, attn_k and attn_v, or the three stacked in attn_qkv.
  static SelfAttention load(Weights& weights, const std::string& prefix, const Dimensions& size,
                            const AttentionStyle& style = {});
  CacheNeed need() const { return {size.key_heads, size.head_size, style.window}; }
  Tensor operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Rotation& angles = {}) const;
};

/// The needs of layers that each have an `attention`.
template <class Layer>
std::vector<CacheNeed> attention_needs(const std::vector<Layer>& layers) {
  std::vector<CacheNeed> needs;
  needs.reserve(layers.size());
  for (const Layer& layer : layers) needs.push_back(layer.attention.need());
  return needs;
}

/// Any of the feed-forward networks below.
using TokenWise = std::function<Tensor(const Tensor& x)>;
using Activation = Tensor (*)(const Tensor& x);
using Gating = Tensor (*)(const Tensor& gate, const Tensor& up);

struct FeedForward {
  Linear up;
  Linear down;
  Activation activation;

  static FeedForward load(Weights& weights, const std::string& prefix, const Dimensions& size, Activation activation);
  Tensor operator()(const Tensor& x) const { return down(activation(up(x))); }
};

struct GatedFeedForward {
  Linear gate;
  Linear up;
  Linear down;
  Gating gating;

  /// Takes ffn_gate and ffn_up, or the two stacked in ffn_up. `suffix` follows those names.
  static GatedFeedForward load(Weights& weights, const std::string& prefix, const Dimensions& size,
                               Gating gating = swiglu, const std::string& suffix = {});
  Tensor operator()(const Tensor& x) const;
};

/// Each token goes through the few gated feed-forward networks that the router scores best, in shares that add up to 1.
struct MixtureOfExperts {
  struct Experts {
    Tensor weights;
    Tensor biases;

    Tensor operator()(const Tensor& x, const Tensor& ids) const { return expert_linear(x, weights, ids, biases); }
  };

  Linear router;
  Experts gate;
  Experts up;
  Experts down;
  Gating gating;
  int64_t used;
  Tensor scales;  ///< [experts, 1], if each one's result has a factor of its own.

  /// Takes ffn_gate_exps and ffn_up_exps, or the two stacked in ffn_gate_up_exps.
  static MixtureOfExperts load(Weights& weights, const std::string& prefix, const Dimensions& size,
                               Gating gating = swiglu);
  Tensor operator()(const Tensor& x) const { return mix(x, router(x)); }
  Tensor mix(const Tensor& x, const Tensor& router_logits) const;
};

/// The rows whose logits are wanted. After the last layer has mixed its tokens, no other row affects anything.
inline Tensor wanted_rows(const Tensor& x, const Batch& batch) { return batch.wanted ? get_rows(x, batch.wanted) : x; }

/// cap * tanh(x / cap), or x itself if the cap is zero.
inline Tensor soft_capped(const Tensor& x, float cap) { return cap > 0 ? tanh(x / cap) * cap : x; }

}  // namespace nybble
