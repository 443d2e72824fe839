#include "formats/mix.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <string>

#include "base/fail.h"

namespace nybble::formats {
namespace {

using enum Type;

struct Named {
  std::string_view name;
  Type main_type;
  uint32_t file_type;
  std::string_view alias = name;
};

constexpr auto kMixes = std::to_array<Named>({{"F32", F32, 0},          {"F16", F16, 1},
                                              {"BF16", BF16, 32},       {"Q8_0", Q8_0, 7},
                                              {"Q6_K", Q6_K, 18},       {"Q5_K_M", Q5_K, 17, "Q5_K"},
                                              {"Q5_K_S", Q5_K, 16},     {"Q5_1", Q5_1, 9},
                                              {"Q5_0", Q5_0, 8},        {"Q4_K_M", Q4_K, 15, "Q4_K"},
                                              {"Q4_K_S", Q4_K, 14},     {"Q4_1", Q4_1, 3},
                                              {"Q4_0", Q4_0, 2},        {"IQ4_NL", IQ4_NL, 25},
                                              {"IQ4_XS", IQ4_XS, 30},   {"MXFP4", MXFP4, 38},
                                              {"MXFP4_MOE", MXFP4, 38}, {"NVFP4", NVFP4, 39},
                                              {"Q3_K_L", Q3_K, 13},     {"Q3_K_M", Q3_K, 12, "Q3_K"},
                                              {"Q3_K_S", Q3_K, 11},     {"IQ3_M", IQ3_S, 27},
                                              {"IQ3_S", IQ3_S, 26},     {"IQ3_XS", IQ3_S, 22},
                                              {"IQ3_XXS", IQ3_XXS, 23}, {"Q2_K", Q2_K, 10},
                                              {"Q2_K_S", Q2_K, 21},     {"Q2_0", Q2_0, 41},
                                              {"IQ2_M", IQ2_S, 29},     {"IQ2_S", IQ2_S, 28},
                                              {"IQ2_XS", IQ2_XS, 20},   {"IQ2_XXS", IQ2_XXS, 19},
                                              {"TQ2_0", TQ2_0, 37},     {"TQ1_0", TQ1_0, 36},
                                              {"IQ1_M", IQ1_M, 31},     {"IQ1_S", IQ1_S, 24},
                                              {"Q1_0", Q1_0, 40}});

/// Lists are words with one space between them.
template <class Test>
bool any_word(std::string_view list, const Test& test) {
  for (size_t start = 0, end = 0; start < list.size(); start = end + 1) {
    end = std::min(list.find(' ', start), list.size());
    if (test(list.substr(start, end - start))) return true;
  }
  return false;
}

bool mentions(std::string_view tensor, std::string_view parts) {
  return any_word(parts, [&](std::string_view part) { return tensor.find(part) != std::string_view::npos; });
}

/// Weights that are small and sensitive, or that runtimes read with operations that take only floats.
constexpr std::string_view kKept =
    "_norm.weight ffn_gate_inp. ffn_gate_tid2eid ffn_router_ position_embd token_types pos_embd .rel_pos attn_rel_b "
    "ssm_conv1d shortconv.conv conv_dw conv2d_spatial a.conv1d. _conv.weight cca_conv_grp .patch_embd .patch_merger "
    "sam.neck. sam.net_ altup laurel per_layer_model_proj engram_gate indexer.k_proj indexer.q_proj hc_ .codebook "
    "code_embd time_mix_first time_mix_w0 time_mix_w1 time_mix_w2 time_mix_v0 time_mix_v1 time_mix_v2 time_mix_a0 "
    "time_mix_a1 time_mix_a2 time_mix_g1 time_mix_g2 time_mix_decay_w time_mix_lerp_fused";

struct Place : ModelOutline {
  int layer;
};

bool always(const Place& /*at*/) { return true; }
bool grouped(const Place& at) { return at.queries_per_key >= 4; }
bool grouped_or_experts(const Place& at) { return grouped(at) || at.experts >= 4; }
bool eight_experts(const Place& at) { return at.experts == 8; }
bool unguided(const Place& at) { return !at.has_importance; }
bool early(const Place& at) { return at.layer < at.layers / 8; }
bool late(const Place& at) { return at.layer >= 7 * at.layers / 8; }
bool early_unguided(const Place& at) { return early(at) && unguided(at); }
/// Half of the layers: both ends, and every third one between.
bool favoured(const Place& at) { return early(at) || late(at) || (at.layer - at.layers / 8) % 3 == 2; }

struct Rule {
  std::string_view mixes;  ///< Empty for all.
  std::string_view parts;  ///< Of tensors' names. Empty for all.
  Type type;
  bool (*applies)(const Place&) = always;
};

// The output matrix is known by this name whether or not it is tied.
constexpr std::string_view kOutput = "<output>";
constexpr std::string_view kEmbedding = "token_embd.weight";
constexpr std::string_view kValues = "attn_v.weight attn_qkv.weight attn_qkv_gate.weight attn_kv_b.weight";
constexpr std::string_view kKeys = "attn_k.weight";
constexpr std::string_view kQueriesAndKeys = "attn_q.weight attn_k.weight";
constexpr std::string_view kAttentionOutput = "attn_output.weight";
constexpr std::string_view kDown = "ffn_down";

constexpr std::string_view kSmallest = "IQ1_S IQ1_M IQ2_XXS IQ2_XS";
constexpr std::string_view kSmall = "IQ2_S IQ2_M";
constexpr std::string_view kUnderThreeBits = "IQ1_S IQ1_M IQ2_XXS IQ2_XS IQ2_S IQ2_M";

/// The first rule that fits a tensor decides. With none, it gets the main type.
constexpr auto kRules = std::to_array<Rule>({
    {"MXFP4_MOE", "_exps. _chexps.", MXFP4},
    {"MXFP4_MOE Q8_0", "", Q8_0},

    {kUnderThreeBits, kOutput, Q5_K},
    {"IQ3_XXS", kOutput, Q5_K},
    {"", kOutput, Q6_K},

    {kSmallest, kEmbedding, Q2_K},
    {"IQ2_S IQ2_M IQ3_XXS", kEmbedding, IQ3_S},
    {"TQ1_0 TQ2_0 Q2_0", kEmbedding, Q4_K},

    {kUnderThreeBits, kValues, Q4_K, grouped_or_experts},
    {kSmallest, kValues, Q2_K},
    {kSmall, kValues, IQ3_S},
    {"", kValues, Q8_0, eight_experts},
    {"Q2_K Q2_K_S IQ3_XXS IQ3_XS IQ3_S", kValues, Q4_K, grouped},
    {"Q2_K", kValues, Q3_K},
    {"IQ3_XXS", kValues, IQ3_S, unguided},
    {"Q3_K_M", kValues, Q5_K, [](const Place& at) { return at.layer < 2; }},
    {"Q3_K_M IQ3_M", kValues, Q4_K},
    {"Q3_K_L", kValues, Q5_K},
    {"IQ4_NL IQ4_XS", kValues, Q5_K, grouped},
    {"Q4_K_S", kValues, Q5_K, [](const Place& at) { return at.layer < 4; }},
    {"Q4_K_M Q5_K_M", kValues, Q6_K, favoured},

    {kUnderThreeBits, kKeys, Q4_K, eight_experts},
    {"", kKeys, Q8_0, eight_experts},
    {"IQ3_XS", kQueriesAndKeys, IQ3_XXS},
    {"IQ3_XXS", kQueriesAndKeys, IQ2_S},

    {kUnderThreeBits, kAttentionOutput, Q5_K, eight_experts},
    {"Q2_K Q3_K_S Q3_K_M Q4_K_S Q4_K_M IQ3_XXS IQ3_XS IQ3_S IQ3_M IQ4_NL IQ4_XS", kAttentionOutput, Q5_K,
     eight_experts},
    {"IQ1_S IQ1_M", kAttentionOutput, IQ2_XXS},
    {"IQ2_S IQ2_M IQ3_XXS", kAttentionOutput, IQ3_S},
    {"Q2_K", kAttentionOutput, Q3_K},
    {"Q3_K_M IQ3_M", kAttentionOutput, Q4_K},
    {"Q3_K_L", kAttentionOutput, Q5_K, [](const Place& at) { return !eight_experts(at); }},

    {kSmallest, kDown, Q2_K, early},
    {kSmall, kDown, IQ3_S, early},
    {"Q2_K", kDown, Q3_K},
    {"Q2_K_S IQ3_M", kDown, Q4_K, early},
    {"IQ3_M", kDown, Q4_K, [](const Place& at) { return eight_experts(at) && favoured(at); }},
    {"IQ3_XXS", kDown, Q4_K, early_unguided},
    {"IQ3_XXS", kDown, Q3_K, unguided},
    {"Q3_K_M", kDown, Q5_K, [](const Place& at) { return at.layer < at.layers / 16; }},
    {"Q3_K_M", kDown, Q4_K},
    {"Q3_K_L", kDown, Q5_K},
    {"IQ4_NL IQ4_XS", kDown, Q5_K, early_unguided},
    {"Q4_K_S", kDown, Q5_K, early},
    {"Q4_K_M Q5_K_M", kDown, Q6_K, favoured},
    {"Q4_0", kDown, Q4_1, [](const Place& at) { return early(at) && at.has_importance; }},
    {"Q5_0", kDown, Q5_1, [](const Place& at) { return early(at) && at.has_importance; }},

    {"IQ3_XS", "ffn_gate ffn_up", IQ3_XXS, [](const Place& at) { return !early(at) && !late(at); }},
    // This mix gets its name from its average size.
    {"IQ2_S", "", IQ2_XS},
});

int layer_of(std::string_view tensor) {
  constexpr std::string_view kPrefix = "blk.";
  const size_t start = tensor.find(kPrefix);
  int layer = 0;
  if (start != std::string_view::npos)
    std::from_chars(tensor.data() + start + kPrefix.size(), tensor.data() + tensor.size(), layer);
  return layer;
}

/// A format with blocks of 32 that is at least as accurate.
Type substitute(Type type) {
  switch (type) {
    case Q6_K: return Q8_0;
    case Q5_K: return Q5_1;
    case Q4_K: return Q5_0;
    default: return name(type).starts_with("IQ") ? IQ4_NL : Q4_0;
  }
}

bool fits(Type type, const Shape& shape) { return shape[-1] % info(type).block_size == 0; }

const Named& mix_named(std::string_view name) {
  std::string upper(name);
  for (char& letter : upper) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
  std::string names;
  for (const Named& mix : kMixes) {
    if (upper == mix.name || upper == mix.alias) return mix;
    names.append(names.empty() ? "" : ", ").append(mix.name);
  }
  fail("there is no format or mix named '{}'; choose one of {}", name, names);
}

}  // namespace

Mix::Mix(std::string_view name, bool pure) {
  const Named& mix = mix_named(name);
  name_ = mix.name;
  main_type_ = mix.main_type;
  file_type_ = mix.file_type;
  pure_ = pure || !is_quantized(main_type_);
}

std::optional<Type> Mix::prefer(std::string_view tensor, const Shape& shape, const ModelOutline& model) const {
  if (shape.rows() < 2 || !tensor.ends_with("weight") || mentions(tensor, kKept)) return std::nullopt;
  if (pure_) return main_type_;

  const bool is_output = tensor == "output.weight" || (model.tied_output && tensor.ends_with(kEmbedding));
  if (is_output && !fits(main_type_, shape)) return Q8_0;
  const Place place{model, layer_of(tensor)};
  const auto* rule = std::ranges::find_if(kRules, [&](const Rule& rule) {
    return (rule.mixes.empty() || any_word(rule.mixes, [&](std::string_view mix) { return mix == name_; })) &&
           (rule.parts.empty() || mentions(is_output ? kOutput : tensor, rule.parts)) && rule.applies(place);
  });
  const Type type = rule == kRules.end() ? main_type_ : rule->type;
  // In 70B models eight heads share each value matrix, so more bits there cost next to nothing.
  const bool is_shared = model.layers == 80 && model.queries_per_key == 8 && mentions(tensor, kValues);
  return is_shared && (type == Q3_K || type == Q4_K) ? Q5_K : type;
}

std::optional<Type> Mix::choose(std::string_view tensor, const Shape& shape, const ModelOutline& model) const {
  const std::optional<Type> type = prefer(tensor, shape, model);
  if (!type || fits(*type, shape)) return type;
  return fits(substitute(*type), shape) ? substitute(*type) : F16;
}

}  // namespace nybble::formats
