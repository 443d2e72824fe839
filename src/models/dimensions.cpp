#include "models/dimensions.h"

namespace nybble {

namespace {

void read_experts(const Settings& settings, Dimensions& size) {
  size.experts = settings.count("expert_count");
  size.experts_used = settings.count("expert_used_count");
  settings.check(size.experts_used <= size.experts, "expert_used_count",
                 fmt::format("is {}, but there are only {} experts", size.experts_used, size.experts));
  settings.check(settings.get("expert_weights_scale", 1.0F) == 1, "expert_weights_scale",
                 "is supported only when it is 1");
}

}  // namespace

Dimensions read_outline(const Settings& settings, const Weights& weights) {
  const char* plain_epsilon = "attention.layer_norm_epsilon";
  const Dimensions size{
      .layers = settings.count("block_count"),
      .width = settings.count("embedding_length"),
      .vocabulary = weights.rows_of("token_embd.weight"),
      .context = settings.count("context_length"),
      .epsilon = settings.positive(settings.has(plain_epsilon) ? plain_epsilon : "attention.layer_norm_rms_epsilon")};
  settings.check(settings.count("vocab_size", size.vocabulary) == size.vocabulary, "vocab_size",
                 fmt::format("differs from the {} rows of token_embd.weight", size.vocabulary));
  return size;
}

Dimensions read_dimensions(const Settings& settings, const Weights& weights, int64_t layer) {
  Dimensions size = read_outline(settings, weights);
  if (settings.count_or_zero("expert_count") > 0) read_experts(settings, size);
  const bool sizes_experts = size.experts > 0 && settings.has("expert_feed_forward_length");
  size.feed_forward = settings.count_for(layer, sizes_experts ? "expert_feed_forward_length" : "feed_forward_length");
  size.heads = settings.count_for(layer, "attention.head_count");
  size.key_heads = settings.count_for(layer, "attention.head_count_kv", size.heads);
  settings.check(size.heads % size.key_heads == 0, "attention.head_count_kv",
                 fmt::format("is {}, which does not divide the {} heads", size.key_heads, size.heads));
  settings.check(settings.has("attention.key_length") || size.width % size.heads == 0, "attention.head_count",
                 fmt::format("is {}, which does not divide the width {}", size.heads, size.width));
  size.head_size = settings.count("attention.key_length", size.width / size.heads);
  settings.check(settings.count("attention.value_length", size.head_size) == size.head_size, "attention.value_length",
                 "differs from the length of keys, which is not supported");
  return size;
}

void write_dimensions(const Dimensions& size, GgufMetadata& metadata) {
  const auto set = [&](const char* key, int64_t value) { set_setting(metadata, key, value); };
  set("block_count", size.layers);
  set("context_length", size.context);
  set("embedding_length", size.width);
  set("feed_forward_length", size.feed_forward);
  set("attention.head_count", size.heads);
  set("attention.head_count_kv", size.key_heads);
  set("attention.key_length", size.head_size);
  set("attention.value_length", size.head_size);
  set("vocab_size", size.vocabulary);
  if (size.experts == 0) return;
  set("expert_count", size.experts);
  set("expert_used_count", size.experts_used);
  set("expert_feed_forward_length", size.feed_forward);
}

int64_t read_window(const Settings& settings, int64_t layer, int64_t period) {
  const char* key = "attention.sliding_window_pattern";
  const std::optional<bool> listed = settings.flag_for(layer, key);
  const bool is_windowed = listed ? *listed : (layer + 1) % settings.count(key, period) != 0;
  return is_windowed ? settings.count_or_zero("attention.sliding_window") : 0;
}

std::string layer_prefix(int64_t layer) { return fmt::format("blk.{}.", layer); }

}  // namespace nybble
