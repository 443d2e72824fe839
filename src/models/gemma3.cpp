// Gemma 3, for text: norms before and after each block, and a window in five layers of six.
#include <cmath>

#include "models/blocks.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

constexpr int64_t kGemma3Period = 6;
// The 27B model scales its scores as if its heads shared out the width. llama.cpp's files do not record that.
constexpr int64_t kGemma27bLayers = 62;

class Gemma3 : public Architecture {
 public:
  Gemma3(const Settings& settings, Weights& weights)
      : Architecture(read_dimensions(settings, weights)), cap_(settings.positive_or_zero("final_logit_softcapping")) {
    settings.check(settings.get("attention.causal", true), "attention.causal", "is false, which is not supported");
    const float scaled_size = size_.layers == kGemma27bLayers ? size_.width / size_.heads : size_.head_size;
    AttentionStyle style{.pairing = Pairing::kHalves,
                         .scale = settings.positive("attention.scale", 1 / std::sqrt(scaled_size)),
                         .norms_heads = true};
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      style.window = read_window(settings, i, kGemma3Period);
      layers_.push_back(
          {RmsNorm::load(weights, prefix + "attn_norm", size_), SelfAttention::load(weights, prefix, size_, style),
           RmsNorm::load(weights, prefix + "post_attention_norm", size_),
           RmsNorm::load(weights, prefix + "ffn_norm", size_), GatedFeedForward::load(weights, prefix, size_, geglu),
           RmsNorm::load(weights, prefix + "post_ffw_norm", size_)});
    }
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
    far_rope_ = RopeFrequencies::load(settings, weights, size_);
    near_rope_ = RopeFrequencies::load_windowed(settings, weights, size_);
  }

  std::vector<CacheNeed> needs() const override { return attention_needs(layers_); }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation far = far_rope_.at(batch);
    const Rotation near = near_rope_.at(batch);
    Tensor x = get_rows(embeddings_.table, batch.tokens) * std::sqrt(static_cast<float>(size_.width));
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      const Rotation& angles = layer.attention.style.window > 0 ? near : far;
      x = x + layer.after_attention(layer.attention(layer.before_attention(x), batch, cache[i], angles));
      if (i + 1 == layers_.size()) x = wanted_rows(x, batch);
      x = x + layer.after_feed_forward(layer.feed_forward(layer.before_feed_forward(x)));
    }
    return soft_capped(embeddings_.head(output_norm_(x)), cap_);
  }

 private:
  struct Layer {
    RmsNorm before_attention;
    SelfAttention attention;
    RmsNorm after_attention;
    RmsNorm before_feed_forward;
    GatedFeedForward feed_forward;
    RmsNorm after_feed_forward;
  };

  float cap_;
  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_;
  RopeFrequencies far_rope_;
  RopeFrequencies near_rope_;
};

}  // namespace

std::unique_ptr<Architecture> load_gemma3(const Settings& settings, Weights& weights) {
  return std::make_unique<Gemma3>(settings, weights);
}

}  // namespace nybble
