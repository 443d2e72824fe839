// Qwen3.5, for text: three gated delta nets to each layer of gated attention, with or without experts.
// Where a norm is written twice, each fuses with the products after it, which costs less than storing its result.
#include <cmath>

#include "models/recurrent_block.h"
#include "models/rope_scaling.h"

namespace nybble {
namespace {

constexpr int64_t kQwen35Period = 4;
constexpr float kUnitEpsilon = 1e-6F;

struct DeltaNet {
  Linear input;
  Linear gate;
  Linear beta;
  Linear alpha;
  ConvolvedScan scan;
  Tensor decay;
  RmsNorm unit;  ///< Gives queries and keys the length 1.
  RmsNorm norm;
  Linear output;

  static DeltaNet load(Weights& weights, const std::string& prefix, const Dimensions& outer,
                       const RecurrentSizes& size) {
    const auto load_pair = [&](const char* both, const char* first, const char* second,
                               const std::vector<int64_t>& rows) {
      if (weights.has(prefix + both + ".weight"))
        return Linear::load_stacked(weights, prefix + both, rows, outer.width);
      return std::vector{Linear::load(weights, prefix + first, rows[0], outer.width),
                         Linear::load(weights, prefix + second, rows[1], outer.width)};
    };
    const std::vector<Linear> wide = load_pair("attn_qkv_gate", "attn_qkv", "attn_gate", {size.channels(), size.inner});
    const std::vector<Linear> narrow = load_pair("ssm_beta_alpha", "ssm_beta", "ssm_alpha", {size.heads, size.heads});
    const auto length = static_cast<float>(size.key_size);
    return {
        wide[0],
        wide[1],
        narrow[0],
        {narrow[1].weight, weights.array(prefix + "ssm_dt.bias", {size.heads})},
        ConvolvedScan::load(weights, prefix, size),
        weights.array(prefix + "ssm_a", {size.heads}),
        {weights.constant({size.key_size}, std::vector(size.key_size, 1 / std::sqrt(length))), kUnitEpsilon / length},
        RmsNorm::load(weights, prefix + "ssm_norm", outer, size.head_size()),
        Linear::load(weights, prefix + "ssm_out", outer.width, size.inner)};
  }

  Tensor operator()(const Tensor& stream, const RmsNorm& before, const Batch& batch, LayerCache& cache) const {
    const RecurrentSizes& size = scan.size;
    const Tensor x = before(stream);
    const Tensor inputs = input(x);
    const Tensor strengths = sigmoid(beta(x));
    const Tensor decays = softplus(alpha(x)) * decay;
    const Tensor y = scan(inputs, batch, cache, [&](const ConvolvedScan::Part& part) {
      const Tensor both = unit(part.heads(0, 2 * size.key_heads, size.key_size));
      const Tensor values = part.heads(2 * size.key_width(), size.heads, size.head_size());
      return gated_delta_net(both.slice(2, 0, size.key_heads), both.slice(2, size.key_heads, 2 * size.key_heads),
                             values, part.rows_of(decays).reshape(values.shape().with(-1, 1)), part.rows_of(strengths),
                             part.states, part.options);
    });
    return output(norm(y.reshape({-1, size.heads, size.head_size()})).reshape(y.shape()) * silu(gate(before(stream))));
  }
};

/// From the stream to the stream. Beside the experts that a router chooses, there is one for every token, with a gate
/// of its own.
TokenWise load_qwen35_feed_forward(const Settings& settings, Weights& weights, const std::string& prefix,
                                   Dimensions size) {
  const RmsNorm norm = RmsNorm::load(weights, prefix + "post_attention_norm", size);
  if (size.experts == 0)
    return
        [norm, dense = GatedFeedForward::load(weights, prefix, size)](const Tensor& x) { return x + dense(norm(x)); };
  const MixtureOfExperts experts = MixtureOfExperts::load(weights, prefix, size);
  size.feed_forward = settings.count("expert_shared_feed_forward_length");
  const GatedFeedForward shared = GatedFeedForward::load(weights, prefix, size, swiglu, "_shexp");
  const Linear share = Linear::load(weights, prefix + "ffn_gate_inp_shexp", 1, size.width);
  return [=](const Tensor& x) {
    const Tensor normed = norm(x);
    const Tensor shares = sigmoid(share(normed));
    const Tensor with_shared = shared(normed) * shares + x;
    return experts(norm(x)) + with_shared;
  };
}

class Qwen35 : public Architecture {
 public:
  Qwen35(const Settings& settings, Weights& weights) : Architecture(read_dimensions(settings, weights)) {
    // The last layers may be there to predict further tokens, which the model proper does without.
    const int64_t extra_layers = settings.count_or_zero("nextn_predict_layers");
    settings.check(extra_layers < size_.layers, "nextn_predict_layers", "leaves no other layers");
    size_.layers -= extra_layers;
    for (int64_t i = size_.layers; i < size_.layers + extra_layers && weights.has(layer_prefix(i) + "attn_norm.weight");
         ++i)
      weights.ignore(layer_prefix(i));

    const RecurrentSizes recurrent = RecurrentSizes::read(settings);
    const int64_t period = settings.count("full_attention_interval", kQwen35Period);
    embeddings_ = Embeddings::load(weights, size_);
    for (int64_t i = 0; i < size_.layers; ++i) {
      const std::string prefix = layer_prefix(i);
      Layer& layer = layers_.emplace_back(Layer{RmsNorm::load(weights, prefix + "attn_norm", size_)});
      if (settings.flag_for(i, "attention.recurrent_layers").value_or((i + 1) % period != 0)) {
        layer.delta_net = DeltaNet::load(weights, prefix, size_, recurrent);
      } else {
        layer.attention = SelfAttention::load(weights, prefix, size_,
                                              {.pairing = Pairing::kHalves, .norms_heads = true, .has_gate = true});
      }
      layer.feed_forward = load_qwen35_feed_forward(settings, weights, prefix, size_);
    }
    output_norm_ = RmsNorm::load(weights, "output_norm", size_);
    // Its positions have several sections, but for text they are all equal.
    rope_ = RopeFrequencies::load(settings, weights, size_);
  }

  std::vector<CacheNeed> needs() const override {
    std::vector<CacheNeed> needs;
    needs.reserve(layers_.size());
    for (const Layer& layer : layers_)
      needs.push_back(layer.delta_net ? layer.delta_net->scan.need() : layer.attention.need());
    return needs;
  }

  Tensor logits(const Batch& batch, std::span<LayerCache> cache) const override {
    const Rotation angles = rope_.at(batch);
    Tensor x = get_rows(embeddings_.table, batch.tokens);
    for (size_t i = 0; i < layers_.size(); ++i) {
      const Layer& layer = layers_[i];
      x = x + (layer.delta_net ? (*layer.delta_net)(x, layer.mixer_norm, batch, cache[i])
                               : layer.attention(layer.mixer_norm(x), batch, cache[i], angles));
      if (i + 1 == layers_.size()) x = wanted_rows(x, batch);
      x = layer.feed_forward(x);
    }
    return embeddings_.head(output_norm_(x));
  }

 private:
  struct Layer {
    RmsNorm mixer_norm;
    std::optional<DeltaNet> delta_net;
    SelfAttention attention;  ///< Where there is no delta net.
    TokenWise feed_forward;
  };

  Embeddings embeddings_;
  std::vector<Layer> layers_;
  RmsNorm output_norm_;
  RopeFrequencies rope_;
};

}  // namespace

std::unique_ptr<Architecture> load_qwen35(const Settings& settings, Weights& weights) {
  return std::make_unique<Qwen35>(settings, weights);
}

}  // namespace nybble
