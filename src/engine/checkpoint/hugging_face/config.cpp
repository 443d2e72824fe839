#include "engine/checkpoint/hugging_face/config.h"

#include <array>

#include "base/named.h"

namespace nybble {

namespace {

struct ModelType {
  std::string_view name;
  std::string_view architecture;
  void (*read)(const Fields&, HuggingFaceConfig&);
};

constexpr auto kModelTypes = std::to_array<ModelType>({
    {"bert", "bert", read_bert},
    {"gemma3", "gemma3", read_gemma3},
    {"gemma3_text", "gemma3", read_gemma3},
    {"gemma4", "gemma4", read_gemma4},
    {"gemma4_text", "gemma4", read_gemma4},
    {"gpt2", "gpt2", read_gpt2},
    {"gpt_oss", "gpt-oss", read_gpt_oss},
    {"llama", "llama", read_llama},
    {"mamba2", "mamba2", read_mamba2},
    {"mistral", "llama", read_mistral},
    {"mixtral", "llama", read_mistral},
    {"phi3", "phi3", read_phi3},
    {"qwen2", "qwen2", read_qwen},
    {"qwen3", "qwen3", read_qwen},
    {"qwen3_5", "qwen35", read_qwen35},
    {"qwen3_5_text", "qwen35", read_qwen35},
    {"qwen3_5_moe", "qwen35moe", read_qwen35},
    {"qwen3_5_moe_text", "qwen35moe", read_qwen35},
    {"qwen3_moe", "qwen3moe", read_qwen},
    {"whisper", "whisper", read_whisper},
});

// Far above any real head, and small enough to allocate for before the tensors have been checked.
constexpr int64_t kMaxHeadSize = 1 << 16;

/// Of a stack of experts that each have their gate above their up.
template <int kHalf>
CheckpointTensor expert_half(const StoredTensor& stored) {
  const int64_t rows = stored.entry.shape[-2] / 2;
  return with_rows(stored.as_is(), stored.entry.shape.with(-2, rows),
                   [=](int64_t row) { return (row / rows * 2 + kHalf) * rows + row % rows; });
}

constexpr auto kDecoderNames = std::to_array<TensorName>({
    {"embed_tokens", "token_embd"},
    {"layers.{}.input_layernorm", "blk.{}.attn_norm"},
    {"layers.{}.self_attn.q_proj", "blk.{}.attn_q"},
    {"layers.{}.self_attn.k_proj", "blk.{}.attn_k"},
    {"layers.{}.self_attn.v_proj", "blk.{}.attn_v"},
    {"layers.{}.self_attn.o_proj", "blk.{}.attn_output"},
    {"layers.{}.self_attn.q_norm", "blk.{}.attn_q_norm"},
    {"layers.{}.self_attn.k_norm", "blk.{}.attn_k_norm"},
    {"layers.{}.self_attn.rotary_emb.inv_freq", ""},
    {"layers.{}.post_attention_layernorm", "blk.{}.ffn_norm"},
    {"layers.{}.mlp.gate_proj", "blk.{}.ffn_gate"},
    {"layers.{}.mlp.up_proj", "blk.{}.ffn_up"},
    {"layers.{}.mlp.down_proj", "blk.{}.ffn_down"},
    {"layers.{}.mlp.gate", "blk.{}.ffn_gate_inp", widened},
    {"layers.{}.mlp.experts.{}.gate_proj", "blk.{}.ffn_gate_exps"},
    {"layers.{}.mlp.experts.{}.up_proj", "blk.{}.ffn_up_exps"},
    {"layers.{}.mlp.experts.{}.down_proj", "blk.{}.ffn_down_exps"},
    {"layers.{}.mlp.experts.gate_up_proj", "blk.{}.ffn_gate_exps.weight", expert_half<0>},
    {"layers.{}.mlp.experts.gate_up_proj", "blk.{}.ffn_up_exps.weight", expert_half<1>},
    {"layers.{}.mlp.experts.down_proj", "blk.{}.ffn_down_exps.weight"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
});

}  // namespace

CheckpointTensor widened(const StoredTensor& stored) {
  return with_values(stored.as_is(), [](float value) { return value; });
}

int64_t read_head_size(const Fields& fields, const Dimensions& size) {
  require(fields.has("head_dim") || size.width % size.heads == 0, "{} heads do not divide the width {}", size.heads,
          size.width);
  const int64_t value = fields.count("head_dim", size.width / size.heads);
  require(value <= kMaxHeadSize, "the head size is {}, but must be at most {}", value, kMaxHeadSize);
  return value;
}

std::vector<bool> read_layer_types(const Fields& fields, std::string_view other) {
  std::vector<bool> is_other;
  for (const std::string& type : fields.texts("layer_types")) {
    require(type == other || type == "full_attention", "layer_types has '{}', which is not supported", type);
    is_other.push_back(type == other);
  }
  return is_other;
}

void read_decoder(const Fields& fields, HuggingFaceConfig& config) {
  Dimensions& size = config.size;
  size = {
      .layers = fields.count("num_hidden_layers"),
      .width = fields.count("hidden_size"),
      .feed_forward = fields.count(fields.has("moe_intermediate_size") ? "moe_intermediate_size" : "intermediate_size"),
      .heads = fields.count("num_attention_heads"),
      .vocabulary = fields.count("vocab_size"),
      .context = fields.count("max_position_embeddings", 2048)};
  size.key_heads = fields.count("num_key_value_heads", size.heads);
  size.head_size = read_head_size(fields, size);
  size.experts = fields.count_or_zero(fields.has("num_experts") ? "num_experts" : "num_local_experts");
  if (size.experts > 0)
    size.experts_used = fields.count(fields.has("top_k_experts") ? "top_k_experts" : "num_experts_per_tok");
  write_dimensions(size, config.metadata);
  config.set("attention.layer_norm_rms_epsilon", fields.positive("rms_norm_eps", 1e-6F));
  config.is_tied = fields.flag("tie_word_embeddings", false);
  config.names.emplace_back(kDecoderNames);
}

HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const Fields fields = Fields::read(path);
  HuggingFaceConfig config{folder, GgufMetadata(folder.native())};
  with_context(path.native(), [&] {
    const ModelType type = find_named(kModelTypes, fields.text("model_type"), "the model_type", kOtherArchitectures);
    const bool is_mxfp4 =
        type.name == "gpt_oss" && fields.object("quantization_config").text("quant_method", "") == "mxfp4";
    require(is_mxfp4 || !fields.has("quantization_config"),
            "it has a quantization_config, which is not supported; use the original weights, or a GGUF file");
    config.metadata.set("general.architecture", type.architecture);
    // A model that also takes images keeps its language model's settings apart.
    type.read(fields.object("text_config").backed_by(fields), config);
  });
  return config;
}

}  // namespace nybble
