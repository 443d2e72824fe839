// Mamba-2 (arxiv.org/abs/2405.21060).
#include "models/recurrent_block.h"

namespace nybble {
namespace {

struct Mamba2Mixer {
  Linear gate;
  Linear input;
  Linear step;
  ConvolvedScan scan;
  Tensor decay;
  Tensor skip;
  RmsNorm norm;  ///< Of each group of heads.
  Linear output;

  static Mamba2Mixer load(Weights& weights, const std::string& prefix, const Dimensions& outer,
                          const RecurrentSizes& size) {
    const std::vector<Linear> inputs =
        Linear::load_stacked(weights, prefix + "ssm_in", {size.inner, size.channels(), size.heads}, outer.width);
    require(!inputs[2].bias, "the tensor '{}ssm_in.bias' is not supported", prefix);
    return {inputs[0],
            inputs[1],
            {inputs[2].weight, weights.array(prefix + "ssm_dt.bias", {size.heads})},
            ConvolvedScan::load(weights, prefix, size),
            weights.array(prefix + "ssm_a", {size.heads, 1}),
            weights.array(prefix + "ssm_d", {size.heads, 1}),
            {weights.array(prefix + "ssm_norm.weight", {size.key_heads, size.inner / size.key_heads}), outer.epsilon},
            Linear::load(weights, prefix + "ssm_out", outer.width, size.inner)};
  }

  Tensor operator()(const Tensor& x, const Batch& batch, LayerCache& cache) const {
    const RecurrentSizes& size = scan.size;
    const Tensor gates = silu(gate(x));
    const Tensor steps = step(x);
    const Tensor y = scan(input(x), batch, cache, [&](const ConvolvedScan::Part& part) -> Recurrent {
      const Tensor values = part.heads(0, size.heads, size.head_size());
      const Tensor b = part.heads(size.inner, size.key_heads, size.key_size);
      const Tensor c = part.heads(size.inner + size.key_width(), size.key_heads, size.key_size);
      const auto [scanned, state] = ssm_scan(values, part.rows_of(steps), decay, b, c, part.states, part.options);
      return {scanned + values * skip, state};
    });
    return output(norm((y * gates).reshape({x.shape()[0], size.key_heads, -1})).reshape(y.shape()));
  }
};

class Mamba2 : public Architecture {
 public:
  Mamba2(const Settings& settings, Weights& weights) : Architecture(read_outline(settings, weights)) {
    const RecurrentSizes recurrent = RecurrentSizes::read(settings);
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      layers_.push_back(
          {RmsNorm::load(weights, prefix + "attn_norm", size_), Mamba2Mixer::load(weights, prefix, size_, recurrent)});
    }
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
  }

  std::vector<CacheNeed> needs() const override { return {layers_.size(), layers_[0].mixer.scan.need()}; }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    Tensor x = get_rows(embeddings_.table, batch.tokens);
    for (size_t i = 0; i < layers_.size(); ++i) x = x + layers_[i].mixer(layers_[i].norm(x), batch, cache[i]);
    return embeddings_.head(output_norm_(wanted_rows(x, batch)));
  }

 private:
  struct Layer {
    RmsNorm norm;
    Mamba2Mixer mixer;
  };

  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_;
};

}  // namespace

std::unique_ptr<Architecture> load_mamba2(const Settings& settings, Weights& weights) {
  return std::make_unique<Mamba2>(settings, weights);
}

}  // namespace nybble
