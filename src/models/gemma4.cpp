// Gemma 4, for text. Beyond Gemma 3, layers differ in size, and the last may share earlier layers' keys and values.
// Some models have experts beside each feed-forward network, and some look up a vector for each token in every layer.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "models/blocks.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

constexpr int64_t kGemma4Period = 6;

/// A vector for each token and layer, from a table and from the token's embedding.
struct LayerInputs {
  Tensor table;
  Linear projection;
  RmsNorm norm;

  static LayerInputs load(Weights& weights, const Dimensions& size, int64_t width) {
    return {weights.weight("per_layer_token_embd.weight", {size.vocabulary, size.layers * width}),
            Linear::load(weights, "per_layer_model_proj", size.layers * width, size.width),
            RmsNorm::load(weights, "per_layer_proj_norm", size, width)};
  }

  /// [tokens, layers, width]
  Tensor operator()(const Tensor& x, const Tensor& tokens) const {
    const int64_t width = norm.gain.shape()[0];
    const auto by_layer = [&](const Tensor& rows) { return rows.reshape({x.shape()[0], -1, width}); };
    const Tensor projected = norm(by_layer(projection(x) / std::sqrt(static_cast<float>(x.shape()[1]))));
    const Tensor looked_up = by_layer(get_rows(table, tokens)) * std::sqrt(static_cast<float>(width));
    return (projected + looked_up) / std::numbers::sqrt2_v<float>;
  }
};

/// Brings one layer's input into the stream.
struct InputGate {
  Linear gate;
  Linear projection;
  RmsNorm norm;

  Tensor operator()(const Tensor& x, const Tensor& input) const { return norm(projection(gelu(gate(x)) * input)); }
};

/// From the stream to what is added to it, but for the last norm.
TokenWise load_gemma4_feed_forward(const Settings& settings, Weights& weights, int64_t layer, const Dimensions& size) {
  const std::string prefix = layer_prefix(layer);
  const auto norm = [&](const char* name) { return RmsNorm::load(weights, prefix + name, size); };
  Dimensions dense_size = size;
  dense_size.feed_forward = settings.count_for(layer, "feed_forward_length");
  TokenWise dense = [before = norm("ffn_norm"), network = GatedFeedForward::load(weights, prefix, dense_size, geglu)](
                        const Tensor& x) { return network(before(x)); };
  if (size.experts == 0) return dense;

  MixtureOfExperts experts = MixtureOfExperts::load(weights, prefix, size, geglu);
  experts.scales = weights.array(prefix + "ffn_down_exps.scale", {size.experts}).reshape({-1, 1});
  std::vector<float> gains = weights.values(prefix + "ffn_gate_inp.scale", {size.width});
  for (float& gain : gains) gain /= std::sqrt(static_cast<float>(size.width));
  const RmsNorm before_router{weights.constant({size.width}, gains), size.epsilon};
  const RmsNorm after_dense = norm("post_ffw_norm_1");
  const RmsNorm before_experts = norm("pre_ffw_norm_2");
  const RmsNorm after_experts = norm("post_ffw_norm_2");
  return [=](const Tensor& x) {
    return after_dense(dense(x)) + after_experts(experts.mix(before_experts(x), experts.router(before_router(x))));
  };
}

class Gemma4 : public Architecture {
 public:
  Gemma4(const Settings& settings, Weights& weights)
      : Architecture(read_dimensions(settings, weights)),
        cap_(settings.positive_or_zero("final_logit_softcapping")),
        input_width_(settings.count_or_zero("embedding_length_per_layer_input")) {
    settings.check(settings.get("attention.causal", true), "attention.causal", "is false, which is not supported");
    embeddings_ = Embeddings::load(weights, size_);
    if (input_width_ > 0) inputs_ = LayerInputs::load(weights, size_, input_width_);
    for (int64_t i = 0; i < size_.layers; ++i) layers_.push_back(load_layer(settings, weights, i));
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
    far_rope_ = RopeFrequencies::load(settings, weights, size_);
    near_rope_ = RopeFrequencies::load_windowed(settings, weights, {.head_size = near_head_size(settings)});
  }

  std::vector<CacheNeed> needs() const override { return needs_; }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation far = far_rope_.at(batch);
    const Rotation near = near_rope_.at(batch);
    Tensor x = get_rows(embeddings_.table, batch.tokens) * std::sqrt(static_cast<float>(size_.width));
    const Tensor inputs = input_width_ > 0 ? inputs_(x, batch.tokens) : Tensor();
    for (int64_t i = 0; i < size_.layers; ++i) {
      const Layer& layer = layers_[i];
      const Rotation& angles = layer.attention.style.window > 0 ? near : far;
      x = x + layer.after_attention(layer.attention(layer.before_attention(x), batch, cache[layer.cache], angles));
      x = x + layer.after_feed_forward(layer.feed_forward(x));
      if (inputs) x = x + layer.input_gate(x, inputs.slice(1, i, i + 1).reshape({-1, input_width_}));
      if (layer.scale != 1) x = x * layer.scale;
    }
    return soft_capped(embeddings_.head(output_norm_(wanted_rows(x, batch))), cap_);
  }

 private:
  struct Layer {
    RmsNorm before_attention;
    SelfAttention attention;
    RmsNorm after_attention;
    TokenWise feed_forward;
    RmsNorm after_feed_forward;
    InputGate input_gate;
    float scale = 1;
    size_t cache = 0;
  };

  int64_t near_head_size(const Settings& settings) const {
    return settings.count("attention.key_length_swa", size_.head_size);
  }

  Layer load_layer(const Settings& settings, Weights& weights, int64_t index) {
    const std::string prefix = layer_prefix(index);
    const AttentionStyle style{
        .window = read_window(settings, index, kGemma4Period),
        .pairing = Pairing::kHalves,
        .scale = 1,
        .norms_heads = true,
        .norms_values = true,
        .keys_are_values = !weights.has(prefix + "attn_v.weight") && !weights.has(prefix + "attn_qkv.weight"),
        .borrows_cache = index >= size_.layers - settings.count_or_zero("attention.shared_kv_layers")};
    Dimensions size = read_dimensions(settings, weights, index);
    if (style.window > 0) size.head_size = near_head_size(settings);
    Layer layer{RmsNorm::load(weights, prefix + "attn_norm", size), SelfAttention::load(weights, prefix, size, style),
                RmsNorm::load(weights, prefix + "post_attention_norm", size),
                load_gemma4_feed_forward(settings, weights, index, size),
                RmsNorm::load(weights, prefix + "post_ffw_norm", size)};
    if (input_width_ > 0) {
      layer.input_gate = {Linear::load(weights, prefix + "inp_gate", input_width_, size.width),
                          Linear::load(weights, prefix + "proj", size.width, input_width_),
                          RmsNorm::load(weights, prefix + "post_norm", size)};
    }
    if (const std::string name = prefix + "layer_output_scale.weight"; weights.has(name))
      layer.scale = weights.values(name, {1})[0];

    if (style.borrows_cache) {
      for (const char* unused : {"attn_k", "attn_v"}) weights.ignore(prefix + unused);
    } else {
      needs_.push_back(layer.attention.need());
    }
    // The latest of its kind, which is its own if it has one.
    const auto found = std::find(needs_.rbegin(), needs_.rend(), layer.attention.need());
    settings.check(found != needs_.rend(), "attention.shared_kv_layers",
                   fmt::format("leaves layer {} with no keys to share", index));
    layer.cache = needs_.rend() - found - 1;
    return layer;
  }

  float cap_;
  int64_t input_width_;
  Embeddings embeddings_;
  LayerInputs inputs_;
  std::vector<Layer> layers_;
  std::vector<CacheNeed> needs_;
  RmsNorm output_norm_;
  RopeFrequencies far_rope_;
  RopeFrequencies near_rope_;
};

}  // namespace

std::unique_ptr<Architecture> load_gemma4(const Settings& settings, Weights& weights) {
  return std::make_unique<Gemma4>(settings, weights);
}

}  // namespace nybble
