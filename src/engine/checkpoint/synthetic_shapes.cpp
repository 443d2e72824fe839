#include "engine/checkpoint/synthetic_shapes.h"

#include <array>
#include <charconv>

#include "base/named.h"
#include "models/recurrent_block.h"
#include "models/whisper.h"

namespace nybble {
namespace {

constexpr bool kTied = true;

template <int kWindow, int kPeriod>
void add_window(GgufMetadata& metadata, const Dimensions& /*size*/) {
  set_setting(metadata, "attention.sliding_window", kWindow);
  set_setting(metadata, "attention.sliding_window_pattern", kPeriod);
}

template <int kHeads, int kHeadSize>
void add_delta_nets(GgufMetadata& metadata, const Dimensions& size) {
  RecurrentSizes{4, int64_t{kHeads} * kHeadSize, kHeads, kHeads / 2, kHeadSize}.write(metadata);
  set_setting(metadata, "rope.dimension_count", size.head_size / 4);
  set_setting(metadata, "rope.dimension_sections", std::vector<int32_t>{11, 11, 10, 0});
  if (size.experts > 0) set_setting(metadata, "expert_shared_feed_forward_length", size.feed_forward);
}

void add_mamba(GgufMetadata& metadata, const Dimensions& size) {
  RecurrentSizes{4, 2 * size.width, size.heads, size.key_heads, size.head_size}.write(metadata);
}

/// Layers have a window in turn, and the last two share the keys and values of earlier ones.
void add_gemma4(GgufMetadata& metadata, const Dimensions& size) {
  std::vector<bool> is_windowed(size.layers);
  for (int64_t i = 0; i < size.layers; i += 2) is_windowed[i] = true;
  set_setting(metadata, "attention.sliding_window", 100);
  set_setting(metadata, "attention.sliding_window_pattern", is_windowed);
  set_setting(metadata, "attention.shared_kv_layers", 2);
  set_setting(metadata, "embedding_length_per_layer_input", size.head_size);
  for (const char* key : {"attention.key_length_swa", "attention.value_length_swa", "rope.dimension_count_swa"})
    set_setting(metadata, key, size.head_size / 2);
}

template <int kBands>
void add_sound_encoder(GgufMetadata& metadata, const Dimensions& size) {
  Whisper::write_encoder_settings(metadata, size.layers, kBands);
}

// Sizes are: layers, width, feed-forward width, heads, key heads, head size, vocabulary, context, experts, those used.
std::vector<SyntheticShape> all_shapes() {
  const std::vector<std::string_view> biases = {"attn_q.bias", "attn_k.bias", "attn_v.bias"};
  const std::vector<std::string_view> all_biases = {".bias"};
  return {
      {"gemma3-tiny", "gemma3", {3, 256, 512, 4, 2, 64, 512, 8192}, kTied, {}, add_window<100, 2>},
      {"gemma3-4b", "gemma3", {34, 2560, 10240, 8, 4, 256, 262144, 131072}, kTied, {}, add_window<1024, 6>},
      {"gemma3-12b", "gemma3", {48, 3840, 15360, 16, 8, 256, 262144, 131072}, kTied, {}, add_window<1024, 6>},
      {"gemma4-tiny",
       "gemma4",
       {4, 256, 512, 4, 2, 128, 512, 8192},
       !kTied,
       {"attn_v.weight", "rope_freqs.weight"},
       add_gemma4},
      {"gpt-oss-tiny", "gpt-oss", {2, 256, 256, 4, 2, 64, 512, 8192, 8, 2}, !kTied, all_biases, add_window<100, 2>},
      {"gpt-oss-20b",
       "gpt-oss",
       {24, 2880, 2880, 64, 8, 64, 201088, 131072, 32, 4},
       !kTied,
       all_biases,
       add_window<128, 2>},
      {"llama-tiny", "llama", {2, 256, 512, 4, 2, 64, 512, 8192}},
      {"llama-1b", "llama", {16, 2048, 8192, 32, 8, 64, 128256, 131072}, kTied},  // Llama 3.2
      {"llama-8b", "llama", {32, 4096, 14336, 32, 8, 128, 128256, 131072}},       // Llama 3.1
      {"llama-8b-slice", "llama", {2, 4096, 14336, 32, 8, 128, 4096, 131072}},    // Few enough for float64.
      {"llama-70b", "llama", {80, 8192, 28672, 64, 8, 128, 128256, 131072}},
      {"mamba2-tiny", "mamba2", {2, 256, 256, 8, 2, 32, 512, 8192}, !kTied, {"ssm_conv1d.bias"}, add_mamba},
      {"mixtral-8x7b", "llama", {32, 4096, 14336, 32, 8, 128, 32000, 32768, 8, 2}},
      {"qwen2.5-0.5b", "qwen2", {24, 896, 4864, 14, 2, 64, 151936, 32768}, kTied, biases},
      {"qwen3-0.6b", "qwen3", {28, 1024, 3072, 16, 8, 128, 151936, 40960}, kTied},
      {"qwen3-8b", "qwen3", {36, 4096, 12288, 32, 8, 128, 151936, 40960}},
      {"qwen3-32b", "qwen3", {64, 5120, 25600, 64, 8, 128, 151936, 40960}},
      {"qwen3-moe-tiny", "qwen3moe", {2, 256, 256, 4, 2, 64, 512, 8192, 16, 4}},
      {"qwen3-30b-a3b", "qwen3moe", {48, 2048, 768, 32, 4, 128, 151936, 131072, 128, 8}},
      {"qwen3.5-tiny", "qwen35", {4, 256, 256, 4, 2, 64, 512, 8192}, !kTied, {}, add_delta_nets<4, 64>},
      {"qwen3.5-9b", "qwen35", {32, 4096, 12288, 16, 4, 256, 248320, 262144}, !kTied, {}, add_delta_nets<32, 128>},
      {"qwen3.5-35b-a3b",
       "qwen35moe",
       {40, 2048, 512, 16, 2, 256, 248320, 262144, 256, 8},
       !kTied,
       {},
       add_delta_nets<32, 128>},
      {"whisper-base", "whisper", {6, 512, 2048, 8, 8, 64, 51865, 448}, kTied, all_biases, add_sound_encoder<80>},
      {"whisper-large", "whisper", {32, 1280, 5120, 20, 20, 64, 51866, 448}, kTied, all_biases, add_sound_encoder<128>},
  };
}

struct ChangeableSize {
  std::string_view name;
  int64_t Dimensions::* member;
  int64_t most;  ///< Far above any real model's, and too little to exhaust memory before a tensor is made.
};

constexpr auto kChangeableSizes = std::to_array<ChangeableSize>({
    {"layers", &Dimensions::layers, 1 << 10},
    {"width", &Dimensions::width, 1 << 16},
    {"feed_forward", &Dimensions::feed_forward, 1 << 18},
    {"heads", &Dimensions::heads, 1 << 10},
    {"key_heads", &Dimensions::key_heads, 1 << 10},
    {"head_size", &Dimensions::head_size, 1 << 10},
    {"vocabulary", &Dimensions::vocabulary, 1 << 20},
    {"experts", &Dimensions::experts, 1 << 10},
    {"experts_used", &Dimensions::experts_used, 1 << 10},
});

void change_size(Dimensions& size, std::string_view change) {
  const size_t equals = change.find('=');
  const ChangeableSize& which = find_named(kChangeableSizes, change.substr(0, equals), "the size");
  const std::string_view number = change.substr(equals + 1);
  int64_t value = 0;
  const bool is_number = std::from_chars(number.begin(), number.end(), value).ptr == number.end();
  require(is_number && value >= 1 && value <= which.most, "'{}' must be {}=N, with N from 1 to {}", change, which.name,
          which.most);
  size.*which.member = value;
}

}  // namespace

GgufMetadata SyntheticShape::metadata(const std::string& source) const {
  GgufMetadata metadata(source);
  metadata.set("general.architecture", architecture);
  metadata.set("general.name", source);
  write_dimensions(size, metadata);
  set_setting(metadata, "attention.layer_norm_rms_epsilon", size.epsilon);
  set_setting(metadata, "rope.freq_base", 500000.0F);
  set_setting(metadata, "rope.dimension_count", size.head_size);
  if (add_settings != nullptr) add_settings(metadata, size);
  return metadata;
}

SyntheticShape synthetic_shape(std::string_view name) { return find_named(all_shapes(), name, "the synthetic shape"); }

void change_sizes(Dimensions& size, std::string_view changes) {
  for (size_t start = 0, end = 0; start <= changes.size(); start = end + 1) {
    end = std::min(changes.find(',', start), changes.size());
    change_size(size, changes.substr(start, end - start));
  }
}

}  // namespace nybble
