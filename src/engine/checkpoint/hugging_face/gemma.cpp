// Gemma 3 and Gemma 4.
#include <array>
#include <cmath>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

// Published configs leave out what equals the defaults of transformers.
constexpr const char* kGemmaDefaults = R"({"num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256,
    "max_position_embeddings": 131072, "rope_theta": 1e6, "tie_word_embeddings": true})";

constexpr auto kGemmaNames = std::to_array<TensorName>({
    {"layers.{}.post_attention_layernorm", "blk.{}.post_attention_norm"},
    {"layers.{}.pre_feedforward_layernorm", "blk.{}.ffn_norm"},
    {"layers.{}.post_feedforward_layernorm", "blk.{}.post_ffw_norm"},
    // The rest are Gemma 4's.
    {"embed_tokens_per_layer", "per_layer_token_embd"},
    {"per_layer_model_projection", "per_layer_model_proj"},
    {"per_layer_projection_norm", "per_layer_proj_norm"},
    {"layers.{}.per_layer_input_gate", "blk.{}.inp_gate"},
    {"layers.{}.per_layer_projection", "blk.{}.proj"},
    {"layers.{}.post_per_layer_input_norm", "blk.{}.post_norm"},
    {"layers.{}.layer_scalar", "blk.{}.layer_output_scale.weight"},
    {"layers.{}.router.proj", "blk.{}.ffn_gate_inp", widened},
    {"layers.{}.router.scale", "blk.{}.ffn_gate_inp.scale"},
    {"layers.{}.router.per_expert_scale", "blk.{}.ffn_down_exps.scale"},
    {"layers.{}.experts.gate_up_proj", "blk.{}.ffn_gate_up_exps.weight"},
    {"layers.{}.experts.down_proj", "blk.{}.ffn_down_exps.weight"},
    {"layers.{}.pre_feedforward_layernorm_2", "blk.{}.pre_ffw_norm_2"},
    {"layers.{}.post_feedforward_layernorm_1", "blk.{}.post_ffw_norm_1"},
    {"layers.{}.post_feedforward_layernorm_2", "blk.{}.post_ffw_norm_2"},
});

/// Gives, for each layer, whether it has a window, if the config lists that.
std::vector<bool> read_gemma(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_activation", {"gelu_pytorch_tanh"});
  fields.allow("attn_logit_softcapping", {});
  fields.allow("use_bidirectional_attention", {"false", "vision"});
  read_decoder(fields, config);
  config.names.emplace_back(kGemmaNames);
  if (fields.has("final_logit_softcapping"))
    config.set("final_logit_softcapping", fields.positive("final_logit_softcapping"));

  const Fields near_rope = fields.object("rope_parameters").object("sliding_attention");
  near_rope.allow("rope_type", {"default"});
  near_rope.allow("partial_rotary_factor", {"1"});
  config.set("rope.freq_base_swa", near_rope.positive("rope_theta", fields.positive("rope_local_base_freq", 10000)));
  config.set("attention.sliding_window", fields.count("sliding_window"));
  std::vector<bool> is_windowed = read_layer_types(fields, "sliding_attention");
  if (is_windowed.empty()) {
    config.set("attention.sliding_window_pattern", fields.count("sliding_window_pattern", 6));
  } else {
    config.set("attention.sliding_window_pattern", is_windowed);
  }
  return is_windowed;
}

}  // namespace

void read_gemma3(const Fields& fields, HuggingFaceConfig& config) {
  const Fields all = fields.backed_by(kGemmaDefaults).backed_by(R"({"vocab_size": 262208, "sliding_window": 4096})");
  read_gemma(all, config);
  read_rope(rope_fields(all), config);
  config.set("attention.scale", 1 / std::sqrt(all.positive("query_pre_attn_scalar", 256)));
  config.norms_are_offsets = true;
}

void read_gemma4(const Fields& fields, HuggingFaceConfig& config) {
  const Fields all = fields.backed_by(kGemmaDefaults);
  const std::vector<bool> is_windowed = read_gemma(all, config);
  Dimensions& size = config.size;
  require(std::ssize(is_windowed) == size.layers, "layer_types must list all {} layers", size.layers);
  const int64_t shared_layers = all.count_or_zero("num_kv_shared_layers");
  config.set("attention.shared_kv_layers", shared_layers);
  config.set("embedding_length_per_layer_input", all.count_or_zero("hidden_size_per_layer_input"));

  // The last layer never has a window. Later versions of transformers list how such layers differ one by one.
  const Fields far = all.object("per_layer_config").object(std::to_string(size.layers - 1));
  const int64_t far_key_heads =
      all.flag("attention_k_eq_v", false) ? all.count("num_global_key_value_heads", size.key_heads) : size.key_heads;
  std::vector<int32_t> key_heads;
  std::vector<int32_t> widths;
  for (int64_t i = 0; i < size.layers; ++i) {
    const bool is_doubled = all.flag("use_double_wide_mlp", false) && i >= size.layers - shared_layers;
    key_heads.push_back(is_windowed[i] ? size.key_heads : far.count("num_key_value_heads", far_key_heads));
    widths.push_back(all.count("intermediate_size") * (is_doubled ? 2 : 1));
  }
  config.set("attention.head_count_kv", key_heads);
  config.set("feed_forward_length", widths);

  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
    config.set(key, size.head_size);
  size.head_size = read_head_size(
      far.backed_by(fmt::format(R"({{"head_dim": {}}})", all.count("global_head_dim", 512)).c_str()), size);
  for (const char* key : {"attention.key_length", "attention.value_length"}) config.set(key, size.head_size);
  read_rope(rope_fields(all), config);
}

}  // namespace nybble
