// Mamba-2 and Qwen3.5.
#include <array>
#include <cmath>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

// Mamba has no limit, and this is what llama.cpp's converter records.
constexpr int64_t kMambaContext = 1 << 20;

float rate_of_logarithm(float logarithm) { return -std::exp(logarithm); }

CheckpointTensor reshaped(const CheckpointTensor& tensor, const Shape& shape) {
  require(shape.elements() == tensor.shape.elements(), "its shape {} does not suit the model's settings", tensor.shape);
  return float_tensor(tensor.name, shape, tensor.read_floats(0, tensor.shape.rows()));
}

/// The weights are stored as [channels, 1, window].
CheckpointTensor convolution(const StoredTensor& stored) {
  const Shape& shape = stored.entry.shape;
  return shape.rank() == 1 ? stored.as_is() : reshaped(stored.as_is(), {shape[0], shape[-1]});
}

CheckpointTensor column(const StoredTensor& stored) { return reshaped(stored.as_is(), {stored.entry.shape[0], 1}); }
CheckpointTensor mamba_rates(const StoredTensor& stored) { return with_values(column(stored), rate_of_logarithm); }

CheckpointTensor by_group(const StoredTensor& stored) {
  const RecurrentSizes& size = stored.config.recurrent;
  return reshaped(stored.as_is(), {size.key_heads, size.inner / size.key_heads});
}

constexpr auto kMamba2Names = std::to_array<TensorName>({
    {"embeddings", "token_embd"},
    {"layers.{}.norm", "blk.{}.attn_norm"},
    {"layers.{}.mixer.in_proj", "blk.{}.ssm_in"},
    {"layers.{}.mixer.conv1d", "blk.{}.ssm_conv1d", convolution},
    {"layers.{}.mixer.dt_bias", "blk.{}.ssm_dt.bias"},
    {"layers.{}.mixer.A_log", "blk.{}.ssm_a", mamba_rates},
    {"layers.{}.mixer.D", "blk.{}.ssm_d", column},
    {"layers.{}.mixer.norm", "blk.{}.ssm_norm", by_group},
    {"layers.{}.mixer.out_proj", "blk.{}.ssm_out"},
    {"norm_f", "output_norm"},
    {"lm_head", "output"},
});

/// The heads of a delta net that share a key head are stored together, but in GGUF the key heads take turns. This
/// reorders an axis of `length` that ends with the heads, each of `unit` elements.
IndexSource heads_in_turn(const RecurrentSizes& size, int64_t length, int64_t unit) {
  const int64_t first = length - size.heads * unit;
  return [=](int64_t index) {
    if (index < first) return index;
    const int64_t head = (index - first) / unit;
    return first + (head % size.key_heads * (size.heads / size.key_heads) + head / size.key_heads) * unit +
           (index - first) % unit;
  };
}

CheckpointTensor with_rows_in_turn(const CheckpointTensor& tensor, const RecurrentSizes& size) {
  const int64_t rows = tensor.shape[0];
  return with_rows(tensor, tensor.shape, heads_in_turn(size, rows, rows == size.heads ? 1 : size.head_size()));
}

CheckpointTensor rows_in_turn(const StoredTensor& stored) {
  return with_rows_in_turn(stored.as_is(), stored.config.recurrent);
}
CheckpointTensor channels_in_turn(const StoredTensor& stored) {
  return with_rows_in_turn(convolution(stored), stored.config.recurrent);
}

CheckpointTensor columns_in_turn(const StoredTensor& stored) {
  const RecurrentSizes& size = stored.config.recurrent;
  const int64_t columns = stored.entry.shape[-1];
  return with_columns(stored.as_is(), columns,
                      heads_in_turn(size, columns, columns == size.heads ? 1 : size.head_size()));
}

CheckpointTensor delta_rates(const StoredTensor& stored) {
  return with_values(columns_in_turn(stored), rate_of_logarithm);
}

constexpr auto kQwen35Names = std::to_array<TensorName>({
    {"layers.{}.linear_attn.in_proj_qkv", "blk.{}.attn_qkv", rows_in_turn},
    {"layers.{}.linear_attn.in_proj_z", "blk.{}.attn_gate", rows_in_turn},
    {"layers.{}.linear_attn.in_proj_b", "blk.{}.ssm_beta", rows_in_turn},
    {"layers.{}.linear_attn.in_proj_a", "blk.{}.ssm_alpha", rows_in_turn},
    {"layers.{}.linear_attn.conv1d", "blk.{}.ssm_conv1d", channels_in_turn},
    {"layers.{}.linear_attn.dt_bias", "blk.{}.ssm_dt.bias", columns_in_turn},
    {"layers.{}.linear_attn.A_log", "blk.{}.ssm_a", delta_rates},
    {"layers.{}.linear_attn.norm", "blk.{}.ssm_norm"},
    {"layers.{}.linear_attn.out_proj", "blk.{}.ssm_out", columns_in_turn},
    {"layers.{}.post_attention_layernorm", "blk.{}.post_attention_norm"},
    {"layers.{}.mlp.shared_expert.gate_proj", "blk.{}.ffn_gate_shexp"},
    {"layers.{}.mlp.shared_expert.up_proj", "blk.{}.ffn_up_shexp"},
    {"layers.{}.mlp.shared_expert.down_proj", "blk.{}.ffn_down_shexp"},
    {"layers.{}.mlp.shared_expert_gate", "blk.{}.ffn_gate_inp_shexp", widened},
});

void set_recurrent(const RecurrentSizes& size, HuggingFaceConfig& config) {
  require(size.inner <= Settings::kMaxCount, "its recurrent heads have {} values in all, which is too many",
          size.inner);
  size.write(config.metadata);
  config.recurrent = RecurrentSizes::read(Settings(config.metadata));
}

}  // namespace

void read_mamba2(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_act", {"silu"});
  fields.allow("use_bias", {"false"});
  fields.allow("time_step_limit", {"[0, 1e308]", R"([0, {"__float__": "Infinity"}])"});
  write_dimensions({.layers = fields.count("num_hidden_layers"),
                    .width = fields.count("hidden_size"),
                    .vocabulary = fields.count("vocab_size"),
                    .context = kMambaContext},
                   config.metadata);
  const int64_t heads = fields.count("num_heads");
  set_recurrent({fields.count("conv_kernel", 4), heads * fields.count("head_dim"), heads, fields.count("n_groups"),
                 fields.count("state_size")},
                config);
  config.set("attention.layer_norm_rms_epsilon", fields.positive("layer_norm_epsilon", 1e-5F));
  config.is_tied = fields.flag("tie_word_embeddings", false);
  config.names = {kMamba2Names};
}

void read_qwen35(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_act", {"silu"});
  read_decoder(fields, config);
  read_rope(rope_fields(fields).backed_by(R"({"partial_rotary_factor": 0.25})"), config);
  // Text has no use for these, but llama.cpp wants them.
  config.set("rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  const int64_t heads = fields.count("linear_num_value_heads");
  set_recurrent({fields.count("linear_conv_kernel_dim"), heads * fields.count("linear_value_head_dim"), heads,
                 fields.count("linear_num_key_heads"), fields.count("linear_key_head_dim")},
                config);
  config.set("full_attention_interval", fields.count("full_attention_interval", 4));
  if (fields.has("layer_types")) config.set("attention.recurrent_layers", read_layer_types(fields, "linear_attention"));
  if (config.size.experts > 0)
    config.set("expert_shared_feed_forward_length", fields.count("shared_expert_intermediate_size"));
  config.norms_are_offsets = true;
  config.names.emplace_back(kQwen35Names);
}

}  // namespace nybble
