// gpt-oss: experts with biases, attention with sinks, and a window in every other layer.
#include "models/llama.h"

namespace nybble {
namespace {

constexpr int64_t kGptOssPeriod = 2;

Tensor gpt_oss_gating(const Tensor& gate, const Tensor& up) { return swiglu_clamped(gate, up, 7, 1.702F, 1); }

}  // namespace

std::unique_ptr<Architecture> load_gpt_oss(const Settings& settings, Weights& weights) {
  return load_like_llama(settings, weights, [&](const Dimensions& size, int64_t index) -> LlamaLayer {
    settings.check(size.experts > 0, "expert_count", "is missing");
    const std::string prefix = layer_prefix(index);
    const AttentionStyle style{
        .window = read_window(settings, index, kGptOssPeriod), .pairing = Pairing::kHalves, .has_sinks = true};
    return {RmsNorm::load(weights, prefix + "attn_norm", size), SelfAttention::load(weights, prefix, size, style),
            RmsNorm::load(weights, prefix + "post_attention_norm", size),
            MixtureOfExperts::load(weights, prefix, size, gpt_oss_gating)};
  });
}

}  // namespace nybble
