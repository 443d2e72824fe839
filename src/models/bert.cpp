// BERT, as an encoder of whole texts.
#include "models/blocks.h"

namespace nybble {
namespace {

class Bert : public Architecture {
 public:
  Bert(const Settings& settings, Weights& weights) : Architecture(read_dimensions(settings, weights)) {
    size_.context_is_limit = true;
    const int64_t pooling = settings.count_or_zero("pooling_type");
    settings.check(pooling <= static_cast<int64_t>(Pooling::kLast), "pooling_type", "is neither mean, cls nor last");
    if (pooling > 0) pooling_ = static_cast<Pooling>(pooling);
    words_ = weights.weight("token_embd.weight", {size_.vocabulary, size_.width});
    positions_ = weights.weight("position_embd.weight", {size_.context, size_.width});
    const std::string types = "token_types.weight";
    first_type_ = weights.array(types, {weights.rows_of(types), size_.width}).slice(0, 0, 1);
    input_norm_ = LayerNorm::load(weights, "token_embd_norm", size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      layers_.push_back({SelfAttention::load(weights, prefix, size_),
                         LayerNorm::load(weights, prefix + "attn_output_norm", size_),
                         FeedForward::load(weights, prefix, size_, gelu_erf),
                         LayerNorm::load(weights, prefix + "layer_output_norm", size_)});
    }
  }

  /// No later step reads its keys and values, so all layers use the same tables.
  std::vector<CacheNeed> needs() const override { return {layers_[0].attention.need()}; }
  Pooling pooling() const override { return pooling_; }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    Tensor x = input_norm_(get_rows(words_, batch.tokens) + get_rows(positions_, batch.positions) + first_type_);
    for (const Layer& layer : layers_) {
      x = layer.attention_norm(x + layer.attention(x, batch, cache[0]));
      x = layer.feed_forward_norm(x + layer.feed_forward(x));
    }
    return wanted_rows(x, batch);
  }

 private:
  struct Layer {
    SelfAttention attention;
    LayerNorm attention_norm;
    FeedForward feed_forward;
    LayerNorm feed_forward_norm;
  };

  Pooling pooling_ = Pooling::kMean;
  Tensor words_;
  Tensor positions_;
  Tensor first_type_;
  LayerNorm input_norm_;
  std::vector<Layer> layers_;
};

}  // namespace

std::unique_ptr<Architecture> load_bert(const Settings& settings, Weights& weights) {
  return std::make_unique<Bert>(settings, weights);
}

}  // namespace nybble
