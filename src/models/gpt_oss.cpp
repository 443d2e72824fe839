// gpt-oss: experts with biases, attention with sinks, and a window in every other layer.
#include "models/blocks.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

constexpr int64_t kGptOssPeriod = 2;

Tensor gpt_oss_gating(const Tensor& gate, const Tensor& up) { return swiglu_clamped(gate, up, 7, 1.702F, 1); }

class GptOss : public Architecture {
 public:
  GptOss(const Settings& settings, Weights& weights) : Architecture(read_dimensions(settings, weights)) {
    settings.check(size_.experts > 0, "expert_count", "is missing");
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      const AttentionStyle style{
          .window = read_window(settings, i, kGptOssPeriod), .pairing = Pairing::kHalves, .has_sinks = true};
      layers_.push_back({RmsNorm::load(weights, prefix + "attn_norm", size_),
                         SelfAttention::load(weights, prefix, size_, style),
                         RmsNorm::load(weights, prefix + "post_attention_norm", size_),
                         MixtureOfExperts::load(weights, prefix, size_, gpt_oss_gating)});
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
      x = x + layer.experts(layer.experts_norm(x));
    }
    return embeddings_.head(output_norm_(x));
  }

 private:
  struct Layer {
    RmsNorm attention_norm;
    SelfAttention attention;
    RmsNorm experts_norm;
    MixtureOfExperts experts;
  };

  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_;
  RopeFrequencies rope_;
};

}  // namespace

std::unique_ptr<Architecture> load_gpt_oss(const Settings& settings, Weights& weights) {
  return std::make_unique<GptOss>(settings, weights);
}

}  // namespace nybble
