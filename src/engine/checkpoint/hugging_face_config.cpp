#include "engine/checkpoint/hugging_face_config.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "base/named.h"
#include "files/json.h"
#include "models/architecture.h"

namespace nybble {
namespace {

using nlohmann::json;
using enum Rearrangement;

constexpr auto kLlamaModules = std::to_array<ModuleName>({
    {"embed_tokens", "token_embd"},
    {"layers.{}.input_layernorm", "blk.{}.attn_norm"},
    {"layers.{}.self_attn.q_proj", "blk.{}.attn_q", kPairRows},
    {"layers.{}.self_attn.k_proj", "blk.{}.attn_k", kPairRows},
    {"layers.{}.self_attn.v_proj", "blk.{}.attn_v"},
    {"layers.{}.self_attn.o_proj", "blk.{}.attn_output"},
    {"layers.{}.self_attn.rotary_emb", "", kDrop},
    {"layers.{}.post_attention_layernorm", "blk.{}.ffn_norm"},
    {"layers.{}.mlp.gate_proj", "blk.{}.ffn_gate"},
    {"layers.{}.mlp.up_proj", "blk.{}.ffn_up"},
    {"layers.{}.mlp.down_proj", "blk.{}.ffn_down"},
    {"layers.{}.self_attn.q_norm", "blk.{}.attn_q_norm"},
    {"layers.{}.self_attn.k_norm", "blk.{}.attn_k_norm"},
    {"layers.{}.mlp.gate", "blk.{}.ffn_gate_inp", kWiden},
    {"layers.{}.mlp.experts.{}.gate_proj", "blk.{}.ffn_gate_exps"},
    {"layers.{}.mlp.experts.{}.up_proj", "blk.{}.ffn_up_exps"},
    {"layers.{}.mlp.experts.{}.down_proj", "blk.{}.ffn_down_exps"},
    {"layers.{}.block_sparse_moe.gate", "blk.{}.ffn_gate_inp", kWiden},
    {"layers.{}.block_sparse_moe.experts.{}.w1", "blk.{}.ffn_gate_exps"},
    {"layers.{}.block_sparse_moe.experts.{}.w3", "blk.{}.ffn_up_exps"},
    {"layers.{}.block_sparse_moe.experts.{}.w2", "blk.{}.ffn_down_exps"},
    {"norm", "output_norm"},
    {"lm_head", "output"},
});

constexpr auto kGpt2Modules = std::to_array<ModuleName>({
    {"wte", "token_embd"},
    {"wpe", "position_embd"},
    {"h.{}.ln_1", "blk.{}.attn_norm"},
    {"h.{}.attn", "", kDrop},
    {"h.{}.attn.c_attn", "blk.{}.attn_qkv", kTranspose},
    {"h.{}.attn.c_proj", "blk.{}.attn_output", kTranspose},
    {"h.{}.ln_2", "blk.{}.ffn_norm"},
    {"h.{}.mlp.c_fc", "blk.{}.ffn_up", kTranspose},
    {"h.{}.mlp.c_proj", "blk.{}.ffn_down", kTranspose},
    {"ln_f", "output_norm"},
    {"lm_head", "output"},
});

// Far above any real head, and small enough to allocate for before the tensors have been checked.
constexpr int64_t kMaxHeadSize = 1 << 16;

/// A JSON object in which null counts as absent, and whose errors name the key.
class Fields {
 public:
  explicit Fields(const json& object) : object_(object) {}

  bool has(const char* key) const { return object_.contains(key) && !object_.at(key).is_null(); }
  const json& at(const char* key) const {
    require(has(key), "{} is missing", key);
    return object_.at(key);
  }
  template <class T>
  T get(const char* key, const std::optional<T>& fallback = {}) const {
    if (fallback && !has(key)) return *fallback;
    const json& value = at(key);
    return with_context(key, [&] { return value.get<T>(); });
  }
  int64_t count(const char* key, std::optional<int64_t> fallback = {}) const {
    const auto value = get<double>(key, fallback);
    require(value >= 1 && value <= Settings::kMaxCount && value == std::floor(value),
            "{} is {}, but must be a whole number from 1 to {}", key, value, Settings::kMaxCount);
    return static_cast<int64_t>(value);
  }
  float positive(const char* key, std::optional<float> fallback = {}) const {
    const auto value = get<double>(key, fallback);
    require(value > 0 && value <= std::numeric_limits<float>::max(), "{} is {}, but must be positive", key, value);
    return static_cast<float>(value);
  }
  /// Refuses any other value than those that the model's code assumes.
  void allow(const char* key, const std::vector<json>& values) const {
    if (has(key) && std::ranges::count(values, at(key)) == 0)
      fail("{} is {}, which is not supported", key, at(key).dump());
  }

 private:
  const json& object_;
};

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

void read_yarn(const Fields& rope, const Dimensions& size, GgufMetadata& metadata) {
  rope.allow("mscale", {});
  rope.allow("mscale_all_dim", {});
  const auto context = rope.count("original_max_position_embeddings", size.context);
  set_setting(metadata, "rope.scaling.original_context_length", context);
  for (const auto& [key, gguf_key] :
       {std::pair("attention_factor", "rope.scaling.yarn_attn_factor"),
        std::pair("beta_fast", "rope.scaling.yarn_beta_fast"), std::pair("beta_slow", "rope.scaling.yarn_beta_slow")}) {
    if (rope.has(key)) set_setting(metadata, gguf_key, rope.positive(key));
  }
  if (rope.has("truncate")) set_setting(metadata, "rope.scaling.yarn_truncate", rope.get<bool>("truncate"));
}

void read_rope(const Fields& fields, HuggingFaceConfig& config) {
  const json none = json::object();
  const char* key =
      fields.has("rope_scaling") ? "rope_scaling" : "rope_parameters";  // Before transformers 5, and after.
  require(!fields.has(key) || fields.at(key).is_object(), "{} must be an object", key);
  const Fields rope(fields.has(key) ? fields.at(key) : none);
  for (const Fields* place : {&fields, &rope}) place->allow("partial_rotary_factor", {1});
  fields.allow("rope_interleaved", {false});
  const float base = rope.positive("rope_theta", fields.positive("rope_theta", 10000));
  set_setting(config.metadata, "rope.freq_base", base);
  set_setting(config.metadata, "rope.dimension_count", config.size.head_size);

  const auto type = rope.get<std::string>("rope_type", rope.get<std::string>("type", "default"));
  if (type == "llama3") {
    config.rope_divisors = llama3_divisors(rope, base, config.size);
  } else if (type == "linear" || type == "yarn") {
    set_setting(config.metadata, "rope.scaling.type", type);
    set_setting(config.metadata, "rope.scaling.factor", rope.positive("factor"));
    if (type == "yarn") read_yarn(rope, config.size, config.metadata);
  } else {
    require(type == "default", "the RoPE scaling '{}' is not supported; these are: linear, llama3, yarn", type);
  }
}

int64_t head_size(const Fields& fields, const Dimensions& size) {
  require(fields.has("head_dim") || size.width % size.heads == 0, "{} heads do not divide the width {}", size.heads,
          size.width);
  const int64_t value = fields.count("head_dim", size.width / size.heads);
  require(value <= kMaxHeadSize, "the head size is {}, but must be at most {}", value, kMaxHeadSize);
  return value;
}

void read_llama(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("hidden_act", {"silu", "swish"});
  fields.allow("use_sliding_window", {false});
  for (const auto& type : fields.get<std::vector<std::string>>("layer_types", std::vector<std::string>()))
    require(type == "full_attention", "layer_types has '{}', which is not supported", type);
  Dimensions& size = config.size;
  size = {
      .layers = fields.count("num_hidden_layers"),
      .width = fields.count("hidden_size"),
      .feed_forward = fields.count(fields.has("moe_intermediate_size") ? "moe_intermediate_size" : "intermediate_size"),
      .heads = fields.count("num_attention_heads"),
      .vocabulary = fields.count("vocab_size"),
      .context = fields.count("max_position_embeddings", 2048)};
  size.key_heads = fields.count("num_key_value_heads", size.heads);
  size.head_size = head_size(fields, size);
  if (fields.has("num_experts_per_tok")) {
    size.experts = fields.count(fields.has("num_experts") ? "num_experts" : "num_local_experts");
    size.experts_used = fields.count("num_experts_per_tok");
  }
  config.is_tied = fields.get<bool>("tie_word_embeddings", false);
  config.prefix = "model.";
  config.modules = kLlamaModules;

  write_dimensions(size, config.metadata);
  set_setting(config.metadata, "attention.layer_norm_rms_epsilon", fields.positive("rms_norm_eps", 1e-6F));
  read_rope(fields, config);
}

void read_mistral(const Fields& fields, HuggingFaceConfig& config) {
  read_llama(fields, config);
  if (fields.has("sliding_window"))
    set_setting(config.metadata, "attention.sliding_window", fields.count("sliding_window"));
}

void read_qwen3_moe(const Fields& fields, HuggingFaceConfig& config) {
  require(fields.get<bool>("norm_topk_prob", false), "norm_topk_prob is false, which is not supported");
  fields.allow("decoder_sparse_step", {1});
  fields.allow("mlp_only_layers", {json::array()});
  read_llama(fields, config);
}

void read_gpt2(const Fields& fields, HuggingFaceConfig& config) {
  fields.allow("activation_function", {"gelu_new", "gelu_pytorch_tanh", "gelu_fast"});
  fields.allow("scale_attn_weights", {true});
  fields.allow("scale_attn_by_inverse_layer_idx", {false});
  Dimensions& size = config.size;
  size = {.layers = fields.count("n_layer"),
          .width = fields.count("n_embd"),
          .heads = fields.count("n_head"),
          .vocabulary = fields.count("vocab_size"),
          .context = fields.count("n_positions", 1024)};
  size.feed_forward = fields.count("n_inner", 4 * size.width);
  size.key_heads = size.heads;
  size.head_size = head_size(fields, size);
  config.is_tied = fields.get<bool>("tie_word_embeddings", true);
  config.prefix = "transformer.";
  config.modules = kGpt2Modules;

  write_dimensions(size, config.metadata);
  set_setting(config.metadata, "attention.layer_norm_epsilon", fields.positive("layer_norm_epsilon", 1e-5F));
}

struct ModelType {
  std::string_view name;
  std::string_view architecture;
  void (*read)(const Fields&, HuggingFaceConfig&);
};

constexpr auto kModelTypes = std::to_array<ModelType>({
    {"gpt2", "gpt2", read_gpt2},
    {"llama", "llama", read_llama},
    {"mistral", "llama", read_mistral},
    {"mixtral", "llama", read_mistral},
    {"qwen2", "qwen2", read_llama},
    {"qwen3", "qwen3", read_llama},
    {"qwen3_moe", "qwen3moe", read_qwen3_moe},
});

}  // namespace

HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& folder) {
  const std::filesystem::path path = folder / "config.json";
  const json document = read_json(path);
  HuggingFaceConfig config{GgufMetadata(folder.native())};
  with_context(path.native(), [&] {
    const Fields fields(document);
    require(!fields.has("quantization_config"),
            "it has a quantization_config, which is not supported; use the original weights, or a GGUF file");
    const auto name = fields.get<std::string>("model_type");
    const ModelType type = find_named(kModelTypes, name, "the model_type", kOtherArchitectures);
    config.metadata.set("general.architecture", type.architecture);
    config.pairs_rows = type.architecture == "llama";
    type.read(fields, config);
  });
  return config;
}

}  // namespace nybble
