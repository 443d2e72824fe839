// GPT-2 and DistilGPT2.
#include "models/blocks.h"

namespace nybble {
namespace {

class Gpt2 : public Architecture {
 public:
  Gpt2(const Settings& settings, Weights& weights) : Architecture(read_dimensions(settings, weights)) {
    size_.context_is_limit = true;
    embeddings_ = Embeddings::load(weights, size_);
    positions_ = weights.weight("position_embd.weight", {size_.context, size_.width});
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      layers_.push_back(
          {LayerNorm::load(weights, prefix + "attn_norm", size_), SelfAttention::load(weights, prefix, size_),
           LayerNorm::load(weights, prefix + "ffn_norm", size_), FeedForward::load(weights, prefix, size_, gelu)});
    }
    output_norm_ = LayerNorm::load(weights, "output_norm", size_);
  }

  std::vector<CacheNeed> needs() const override { return attention_needs(layers_); }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    Tensor x = get_rows(embeddings_.table, batch.tokens) + get_rows(positions_, batch.positions);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      x = x + layer.attention(layer.attention_norm(x), batch, cache[i]);
      if (i + 1 == layers_.size()) x = wanted_rows(x, batch);
      x = x + layer.feed_forward(layer.feed_forward_norm(x));
    }
    return embeddings_.head(output_norm_(x));
  }

 private:
  struct Layer {
    LayerNorm attention_norm;
    SelfAttention attention;
    LayerNorm feed_forward_norm;
    FeedForward feed_forward;
  };

  Embeddings embeddings_;
  Tensor positions_;
  std::vector<Layer> layers_;
  LayerNorm output_norm_;
};

}  // namespace

std::unique_ptr<Architecture> load_gpt2(const Settings& settings, Weights& weights) {
  return std::make_unique<Gpt2>(settings, weights);
}

}  // namespace nybble
