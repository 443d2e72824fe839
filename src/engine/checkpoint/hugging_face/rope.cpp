#include <cmath>
#include <numbers>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

/// Llama 3 leaves short wavelengths alone, stretches long ones by the factor, and blends those between.
std::vector<float> llama3_divisors(const Fields& rope, double base, const Dimensions& size) {
  const double factor = rope.positive("factor");
  const double low = rope.positive("low_freq_factor");
  const double high = rope.positive("high_freq_factor");
  const double context = rope.count("original_max_position_embeddings");
  require(high >= low, "high_freq_factor is below low_freq_factor");
  std::vector<float> divisors(size.head_size / 2);
  for (size_t i = 0; i < divisors.size(); ++i) {
    const double turns = context * std::pow(base, -2.0 * i / size.head_size) / (2 * std::numbers::pi);
    const double unscaled = turns >= high ? 1 : turns <= low ? 0 : (turns - low) / (high - low);
    divisors[i] = 1 / std::lerp(1 / factor, 1.0, unscaled);
  }
  return divisors;
}

void read_yarn(const Fields& rope, HuggingFaceConfig& config) {
  rope.allow("mscale", {});
  rope.allow("mscale_all_dim", {});
  config.set("rope.scaling.original_context_length",
             rope.count("original_max_position_embeddings", config.size.context));
  for (const auto& [key, gguf_key] :
       {std::pair("attention_factor", "rope.scaling.yarn_attn_factor"),
        std::pair("beta_fast", "rope.scaling.yarn_beta_fast"), std::pair("beta_slow", "rope.scaling.yarn_beta_slow")}) {
    if (rope.has(key)) config.set(gguf_key, rope.positive(key));
  }
  config.set("rope.scaling.yarn_truncate", rope.flag("truncate", true));
}

void read_long_rope(const Fields& rope, HuggingFaceConfig& config) {
  const int64_t original = rope.count("original_max_position_embeddings");
  const double factor = rope.positive("factor", static_cast<float>(config.size.context) / original);
  const double magnitude = factor > 1 ? std::sqrt(1 + std::log(factor) / std::log(original)) : 1;
  config.set("rope.scaling.original_context_length", original);
  config.set("rope.scaling.attn_factor", rope.positive("attention_factor", magnitude));
  config.tensors.push_back(vector_tensor("rope_factors_short.weight", rope.numbers("short_factor")));
  config.tensors.push_back(vector_tensor("rope_factors_long.weight", rope.numbers("long_factor")));
}

/// The pairs keep the frequencies and the places that they have in a whole head, but only the first so many turn.
std::vector<float> proportional_divisors(int64_t turning, int64_t pairs) {
  constexpr float kStill = 1e30F;
  std::vector<float> divisors(turning, 1);
  divisors.resize(pairs, kStill);
  return divisors;
}

}  // namespace

Fields rope_fields(const Fields& fields) {
  const Fields all = fields.object(fields.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  return (all.has("full_attention") ? all.object("full_attention") : all).backed_by(fields);
}

void read_rope(const Fields& rope, HuggingFaceConfig& config) {
  rope.allow("rope_interleaved", {"false"});
  const std::string type = rope.text("rope_type", rope.text("type", "default"));
  const float base = rope.positive("rope_theta", 10000);
  const float share = rope.positive("partial_rotary_factor", 1);
  require(share <= 1, "partial_rotary_factor is {}, but must be at most 1", share);
  const int64_t head_size = config.size.head_size;
  const auto rotated = static_cast<int64_t>(share * head_size);
  config.set("rope.freq_base", base);
  config.set("rope.dimension_count", type == "proportional" ? head_size : rotated);

  if (type == "llama3") {
    config.tensors.push_back(vector_tensor("rope_freqs.weight", llama3_divisors(rope, base, config.size)));
  } else if (type == "proportional") {
    rope.allow("factor", {"1"});
    config.tensors.push_back(vector_tensor("rope_freqs.weight", proportional_divisors(rotated / 2, head_size / 2)));
  } else if (type == "longrope" || type == "su") {
    read_long_rope(rope, config);
  } else if (type == "linear" || type == "yarn") {
    config.set("rope.scaling.type", type);
    config.set("rope.scaling.factor", rope.positive("factor"));
    if (type == "yarn") read_yarn(rope, config);
  } else {
    require(type == "default",
            "the RoPE scaling '{}' is not supported; these are: linear, llama3, longrope, proportional, yarn", type);
  }
}

}  // namespace nybble
