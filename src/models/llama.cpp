// Llama 2 and 3, and those that differ from them only in details: Mistral, Mixtral, SmolLM, Phi-3, Qwen2 and Qwen3.
#include "models/llama.h"

#include "models/rope_scaling.h"

namespace nybble {
namespace {

class Llama : public Architecture {
 public:
  Llama(const Settings& settings, Weights& weights, const LayerLoader& load_layer)
      : Architecture(read_dimensions(settings, weights)), embeddings_(Embeddings::load(weights, size_)) {
    for (int64_t i = 0; i < size_.layers; ++i) layers_.push_back(load_layer(size_, i));
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
    rope_ = RopeFrequencies::load(settings, weights, size_);
  }

  std::vector<CacheNeed> needs() const override { return attention_needs(layers_); }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation angles = rope_.at(batch);
    Tensor x = get_rows(embeddings_.table, batch.tokens);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const LlamaLayer& layer = layers_[i];
      x = x + layer.attention(layer.attention_norm(x), batch, cache[i], angles);
      if (i + 1 == layers_.size()) x = wanted_rows(x, batch);
      x = x + layer.feed_forward(layer.feed_forward_norm(x));
    }
    return embeddings_.head(output_norm_(x));
  }

 private:
  Embeddings embeddings_;
  std::vector<LlamaLayer> layers_;
  RmsNorm output_norm_;
  RopeFrequencies rope_;
};

std::unique_ptr<Architecture> load_in_style(const Settings& settings, Weights& weights, AttentionStyle style) {
  style.window = settings.count_or_zero("attention.sliding_window");
  return load_like_llama(settings, weights, [&](const Dimensions& size, int64_t index) -> LlamaLayer {
    const std::string prefix = layer_prefix(index);
    return {RmsNorm::load(weights, prefix + "attn_norm", size), SelfAttention::load(weights, prefix, size, style),
            RmsNorm::load(weights, prefix + "ffn_norm", size),
            size.experts > 0 ? TokenWise(MixtureOfExperts::load(weights, prefix, size))
                             : TokenWise(GatedFeedForward::load(weights, prefix, size))};
  });
}

}  // namespace

std::unique_ptr<Architecture> load_like_llama(const Settings& settings, Weights& weights,
                                              const LayerLoader& load_layer) {
  return std::make_unique<Llama>(settings, weights, load_layer);
}

std::unique_ptr<Architecture> load_llama(const Settings& settings, Weights& weights) {
  return load_in_style(settings, weights, {});
}

std::unique_ptr<Architecture> load_qwen2(const Settings& settings, Weights& weights) {
  return load_in_style(settings, weights, {.pairing = Pairing::kHalves});
}

std::unique_ptr<Architecture> load_qwen3(const Settings& settings, Weights& weights) {
  return load_in_style(settings, weights, {.pairing = Pairing::kHalves, .norms_heads = true});
}

}  // namespace nybble
