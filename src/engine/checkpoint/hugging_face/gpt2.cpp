// GPT-2.
#include <array>

#include "engine/checkpoint/hugging_face/config.h"

namespace nybble {

namespace {

/// Its matrices are stored as [inputs, outputs].
CheckpointTensor turned(const StoredTensor& stored) {
  return stored.entry.shape.rank() == 1 ? stored.as_is() : transposed(stored.file, stored.entry);
}

constexpr auto kGpt2Names = std::to_array<TensorName>({
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"h.{}.ln_1", "blk.{}.attn_norm"},
    {"h.{}.attn", ""},
    {"h.{}.attn.masked_bias", ""},
    {"h.{}.attn.c_attn", "blk.{}.attn_qkv", turned},
    {"h.{}.attn.c_proj", "blk.{}.attn_output", turned},
    {"h.{}.ln_2", "blk.{}.ffn_norm"},
    {"h.{}.mlp.c_fc", "blk.{}.ffn_up", turned},
    {"h.{}.mlp.c_proj", "blk.{}.ffn_down", turned},
    {"ln_f", "output_norm"},
    {"lm_head", "output"},
});

}  // namespace

void read_gpt2(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  fields.allow("scale_attn_weights", {"true"});
  fields.allow("scale_attn_by_inverse_layer_idx", {"false"});
  Dimensions& size = config.size;
  size = {.layers = fields.count("n_layer"),
          .width = fields.count("n_embd"),
          .heads = fields.count("n_head"),
          .vocabulary = fields.count("vocab_size"),
          .context = fields.count("n_positions", 1024)};
  size.feed_forward = fields.count("n_inner", 4 * size.width);
  size.key_heads = size.heads;
  size.head_size = read_head_size(fields, size);
  write_dimensions(size, config.metadata);
  config.set("attention.layer_norm_epsilon", fields.positive("layer_norm_epsilon", 1e-5F));
  config.is_tied = fields.flag("tie_word_embeddings", true);
  config.names = {kGpt2Names};
}

}  // namespace nybble
