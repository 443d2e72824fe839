// Llama 2 and 3, and those that differ from them only in details: Mistral, Mixtral, SmolLM, Phi-3, Qwen2 and Qwen3.
#include "models/blocks.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

class Llama : public Architecture {
 public:
  Llama(const Settings& settings, Weights& weights, AttentionStyle style)
      : Architecture(read_dimensions(settings, weights)) {
    style.window = settings.count_or_zero("attention.sliding_window");
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      layers_.push_back({RmsNorm::load(weights, prefix + "attn_norm", size_),
                         SelfAttention::load(weights, prefix, size_, style),
                         RmsNorm::load(weights, prefix + "ffn_norm", size_),
                         size_.experts > 0 ? TokenWise(MixtureOfExperts::load(weights, prefix, size_))
                                           : TokenWise(GatedFeedForward::load(weights, prefix, size_))});
    }
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
    rope_ = RopeFrequencies::load(settings, weights, size_);
  }

  std::vector<CacheNeed> needs() const override { return attention_needs(layers_); }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation angles = rope_.at(batch);
    Tensor x = get_rows(embeddings_.table, batch.tokens);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      x = x + layer.attention(layer.attention_norm(x), batch, cache[i], angles);
      if (i + 1 == layers_.size()) x = wanted_rows(x, batch);
      x = x + layer.feed_forward(layer.feed_forward_norm(x));
    }
    return embeddings_.head(output_norm_(x));
  }

 private:
  struct Layer {
    RmsNorm attention_norm;
    SelfAttention attention;
    RmsNorm feed_forward_norm;
    TokenWise feed_forward;
  };

  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_;
  RopeFrequencies rope_;
};

}  // namespace

std::unique_ptr<Architecture> load_llama(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, AttentionStyle{});
}

std::unique_ptr<Architecture> load_qwen2(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, AttentionStyle{.pairing = Pairing::kHalves});
}

std::unique_ptr<Architecture> load_qwen3(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, AttentionStyle{.pairing = Pairing::kHalves, .norms_heads = true});
}

}  // namespace nybble
