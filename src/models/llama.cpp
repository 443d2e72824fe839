// Llama 2 and 3, and those that differ from them only in details: Mistral, Mixtral, SmolLM, Qwen2 and Qwen3.
#include <functional>

#include "models/blocks.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

class Llama : public Architecture {
 public:
  Llama(const Settings& settings, Weights& weights, Pairing pairing, bool has_head_norms)
      : size_(read_dimensions(settings, weights)) {
    const float epsilon = settings.positive("attention.layer_norm_rms_epsilon");
    const char* window_key = "attention.sliding_window";
    const int64_t window = settings.get<int64_t>(window_key, 0) == 0 ? 0 : settings.count(window_key);
    const AttentionStyle style{window, pairing, has_head_norms ? epsilon : 0};
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      layers_.push_back({RmsNorm::load(weights, prefix + "attn_norm", size_.width, epsilon),
                         SelfAttention::load(weights, prefix, size_, style),
                         RmsNorm::load(weights, prefix + "ffn_norm", size_.width, epsilon),
                         size_.experts > 0 ? Block(MixtureOfExperts::load(weights, prefix, size_))
                                           : Block(GatedFeedForward::load(weights, prefix, size_))});
    }
    output_norm_ = RmsNorm::load(weights, "output_norm", size_.width, epsilon);
    rope_ = RopeFrequencies::load(settings, weights, size_);
  }

  const Dimensions& dimensions() const override { return size_; }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation angles = rope_.at(batch.positions);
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
  using Block = std::function<Tensor(const Tensor&)>;

  struct Layer {
    RmsNorm attention_norm;
    SelfAttention attention;
    RmsNorm feed_forward_norm;
    Block feed_forward;
  };

  Dimensions size_;
  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_{};
  RopeFrequencies rope_{};
};

}  // namespace

std::unique_ptr<Architecture> load_llama(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, Pairing::kAdjacent, /*has_head_norms=*/false);
}

std::unique_ptr<Architecture> load_qwen2(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, Pairing::kHalves, /*has_head_norms=*/false);
}

std::unique_ptr<Architecture> load_qwen3(const Settings& settings, Weights& weights) {
  return std::make_unique<Llama>(settings, weights, Pairing::kHalves, /*has_head_norms=*/true);
}

}  // namespace nybble
