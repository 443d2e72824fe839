// Llama, Mistral, Mixtral, Phi-3, Qwen2 and Qwen3.
#include <array>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

/// Interleaves the two halves of each head, so that rotary pairs are adjacent.
CheckpointTensor paired(const StoredTensor& stored) {
  const Shape& shape = stored.entry.shape;
  const int64_t size = stored.config.size.head_size;
  require(size % 2 == 0 && shape[0] % size == 0, "its {} rows are not heads of the even size {}", shape[0], size);
  const auto source = [=](int64_t row) { return row - row % size + row % size / 2 + row % 2 * (size / 2); };
  return shape.rank() == 1 ? with_columns(stored.as_is(), shape[0], source) : with_rows(stored.as_is(), shape, source);
}

constexpr auto kLlamaNames = std::to_array<TensorName>({
    {"layers.{}.self_attn.q_proj", "blk.{}.attn_q", paired},
    {"layers.{}.self_attn.k_proj", "blk.{}.attn_k", paired},
    {"layers.{}.block_sparse_moe.gate", "blk.{}.ffn_gate_inp", widened},
    {"layers.{}.block_sparse_moe.experts.{}.w1", "blk.{}.ffn_gate_exps"},
    {"layers.{}.block_sparse_moe.experts.{}.w3", "blk.{}.ffn_up_exps"},
    {"layers.{}.block_sparse_moe.experts.{}.w2", "blk.{}.ffn_down_exps"},
});

constexpr auto kPhi3Names = std::to_array<TensorName>({
    {"layers.{}.self_attn.qkv_proj", "blk.{}.attn_qkv"},
    {"layers.{}.mlp.gate_up_proj", "blk.{}.ffn_up"},
});

void read_like_llama(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_act", {"silu", "swish"});
  read_layer_types(fields, "full_attention");
  read_decoder(fields, config);
  read_rope(rope_fields(fields), config);
}

}  // namespace

void read_llama(const Fields& fields, HuggingFaceConfig& config) {
  rope_fields(fields).allow("partial_rotary_factor", {"1"});
  read_like_llama(fields, config);
  config.names.emplace_back(kLlamaNames);
}

void read_mistral(const Fields& fields, HuggingFaceConfig& config) {
  read_llama(fields, config);
  if (fields.has("sliding_window")) config.set("attention.sliding_window", fields.count("sliding_window"));
}

void read_phi3(const Fields& fields, HuggingFaceConfig& config) {
  read_like_llama(fields, config);
  config.set("attention.sliding_window", fields.count_or_zero("sliding_window"));
  config.names.emplace_back(kPhi3Names);
}

void read_qwen(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("use_sliding_window", {"false"});
  fields.allow("decoder_sparse_step", {"1"});
  fields.allow("mlp_only_layers", {"[]"});
  read_like_llama(fields, config);
  require(config.size.experts == 0 || fields.flag("norm_topk_prob", false),
          "norm_topk_prob is false, which is not supported");
}

}  // namespace nybble
