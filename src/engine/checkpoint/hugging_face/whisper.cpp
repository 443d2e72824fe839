// Whisper.
#include "models/whisper.h"

#include <array>
#include <nlohmann/json.hpp>

#include "engine/checkpoint/hugging_face/config.h"
#include "files/json.h"

namespace nybble {

namespace {

/// A convolution [outputs, channels, taps] becomes a matrix.
CheckpointTensor as_matrix(const StoredTensor& stored) {
  TensorEntry entry = stored.entry;
  if (entry.shape.rank() == 3) entry.shape = {entry.shape[0], entry.shape[1] * entry.shape[2]};
  return stored_tensor(stored.file, entry);
}

constexpr auto kWhisperNames = std::to_array<TensorName>({
    {"encoder.conv1", "a.conv1d.1", as_matrix},
    {"encoder.conv2", "a.conv1d.2", as_matrix},
    {"encoder.embed_positions", "a.position_embd"},
    {"encoder.layers.{}.self_attn_layer_norm", "a.blk.{}.attn_norm"},
    {"encoder.layers.{}.self_attn.q_proj", "a.blk.{}.attn_q"},
    {"encoder.layers.{}.self_attn.k_proj", "a.blk.{}.attn_k"},
    {"encoder.layers.{}.self_attn.v_proj", "a.blk.{}.attn_v"},
    {"encoder.layers.{}.self_attn.out_proj", "a.blk.{}.attn_output"},
    {"encoder.layers.{}.final_layer_norm", "a.blk.{}.ffn_norm"},
    {"encoder.layers.{}.fc1", "a.blk.{}.ffn_up"},
    {"encoder.layers.{}.fc2", "a.blk.{}.ffn_down"},
    {"encoder.layer_norm", "a.output_norm"},
    {"decoder.embed_tokens", "token_embd"},
    {"decoder.embed_positions", "position_embd"},
    {"decoder.layers.{}.self_attn_layer_norm", "blk.{}.attn_norm"},
    {"decoder.layers.{}.self_attn.q_proj", "blk.{}.attn_q"},
    {"decoder.layers.{}.self_attn.k_proj", "blk.{}.attn_k"},
    {"decoder.layers.{}.self_attn.v_proj", "blk.{}.attn_v"},
    {"decoder.layers.{}.self_attn.out_proj", "blk.{}.attn_output"},
    {"decoder.layers.{}.encoder_attn_layer_norm", "blk.{}.cross_attn_norm"},
    {"decoder.layers.{}.encoder_attn.q_proj", "blk.{}.cross_attn_q"},
    {"decoder.layers.{}.encoder_attn.k_proj", "blk.{}.cross_attn_k"},
    {"decoder.layers.{}.encoder_attn.v_proj", "blk.{}.cross_attn_v"},
    {"decoder.layers.{}.encoder_attn.out_proj", "blk.{}.cross_attn_output"},
    {"decoder.layers.{}.final_layer_norm", "blk.{}.ffn_norm"},
    {"decoder.layers.{}.fc1", "blk.{}.ffn_up"},
    {"decoder.layers.{}.fc2", "blk.{}.ffn_down"},
    {"decoder.layer_norm", "output_norm"},
    {"proj_out", "output"},
});

std::vector<int32_t> listed_alignment_heads(const std::filesystem::path& path) {
  std::vector<int32_t> heads;
  if (!std::filesystem::exists(path)) return heads;
  const nlohmann::json settings = read_json(path);
  if (!settings.contains("alignment_heads")) return heads;
  with_context(path.native(), [&] {
    for (const nlohmann::json& pair : settings["alignment_heads"])
      heads.insert(heads.end(), {pair.at(0).get<int32_t>(), pair.at(1).get<int32_t>()});
  });
  return heads;
}

}  // namespace

void read_whisper(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("activation_function", {"gelu"});
  fields.allow("scale_embedding", {"false"});
  Dimensions& size = config.size;
  size = {.layers = fields.count("decoder_layers"),
          .width = fields.count("d_model"),
          .feed_forward = fields.count("decoder_ffn_dim"),
          .heads = fields.count("decoder_attention_heads"),
          .vocabulary = fields.count("vocab_size"),
          .context = fields.count("max_target_positions")};
  size.key_heads = size.heads;
  size.head_size = read_head_size(fields, size);
  fields.allow("encoder_attention_heads", {std::to_string(size.heads)});
  write_dimensions(size, config.metadata);
  config.set("attention.layer_norm_epsilon", size.epsilon);
  Whisper::write_encoder_settings(config.metadata, fields.count("encoder_layers"), fields.count("num_mel_bins"));
  config.set("alignment_heads", listed_alignment_heads(config.folder / "generation_config.json"));
  config.is_tied = fields.flag("tie_word_embeddings", true);
  config.names = {kWhisperNames};
}

}  // namespace nybble
