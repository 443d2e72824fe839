#include "engine/checkpoint/synthetic.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "engine/checkpoint/quantized.h"
#include "formats/random.h"
#include "models/dimensions.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

struct SyntheticShape {
  std::string_view name;
  Dimensions size;
  bool is_tied = false;
};

// Layers, width, feed-forward width, heads, key heads, head size, vocabulary, context.
constexpr std::array kShapes = {
    SyntheticShape{"llama-tiny", {2, 256, 512, 4, 2, 64, 512, 8192}},
    SyntheticShape{"llama-1b", {16, 2048, 8192, 32, 8, 64, 128256, 131072}, true},  // Llama 3.2 1B
    SyntheticShape{"llama-8b", {32, 4096, 14336, 32, 8, 128, 128256, 131072}},      // Llama 3.1 8B
    SyntheticShape{"llama-8b-slice", {2, 4096, 14336, 32, 8, 128, 4096, 131072}},   // Few enough for float64.
};

// The size of a product's results for inputs of size 1. Each layer adds a fraction of what the embedding starts with,
// and logits spread as a trained model's do.
constexpr float kInnerGain = 1.25F;
constexpr float kResidualGain = 0.4F;
constexpr float kLogitGain = 2.5F;
constexpr float kNormDeviation = 0.1F;

const SyntheticShape& shape_named(std::string_view name) {
  std::string choices;
  for (const SyntheticShape& shape : kShapes) {
    if (shape.name == name) return shape;
    choices.append(choices.empty() ? "" : ", ").append(shape.name);
  }
  fail("there is no synthetic shape '{}'; choose one of {}", name, choices);
}

GgufMetadata metadata_of(const std::string& name, const Dimensions& size) {
  GgufMetadata metadata(name);
  metadata.set("general.architecture", "llama");
  metadata.set("general.name", name);
  write_dimensions(size, metadata);
  metadata.set("llama.attention.layer_norm_rms_epsilon", 1e-5F);
  metadata.set("llama.rope.freq_base", 500000.0F);
  metadata.set("llama.rope.dimension_count", static_cast<uint32_t>(size.head_size));
  write_vocabulary(synthetic_vocabulary(size.vocabulary), metadata);
  return metadata;
}

/// Each run of rows has its own seed, which keeps the bytes the same however the rows are shared out.
struct RandomRows {
  Type type;
  int64_t row_bytes;
  uint64_t seed;
  float deviation;

  void operator()(int64_t first_row, std::span<std::byte> rows) const {
    std::vector<std::byte> run(CheckpointTensor::kRunRows * row_bytes);
    for (size_t at = first_row * row_bytes; !rows.empty();) {
      formats::fill_random(type, run, seed + at / run.size(), deviation);
      const size_t count = std::min(rows.size(), run.size() - at % run.size());
      std::copy_n(&run[at % run.size()], count, rows.begin());
      rows = rows.subspan(count);
      at += count;
    }
  }
};

class RandomTensors {
 public:
  RandomTensors(const formats::Mix& mix, const SyntheticShape& shape)
      : mix_(mix),
        outline_{.layers = static_cast<int>(shape.size.layers),
                 .queries_per_key = static_cast<int>(shape.size.heads / shape.size.key_heads),
                 .tied_output = shape.is_tied} {}

  void add_matrix(const std::string& name, const Shape& shape, float gain) {
    const Type type = mix_.choose(name, shape, outline_).value_or(Type::F32);
    const float deviation = gain / std::sqrt(static_cast<float>(shape[1]));
    tensors_.push_back({name, type, shape, RandomRows{type, byte_size(type, shape[1]), next_seed(), deviation}});
  }

  void add_norm(const std::string& name, int64_t width) {
    std::vector<float> gains(width);
    formats::fill_random(Type::F32, std::as_writable_bytes(std::span(gains)), next_seed(), kNormDeviation);
    for (float& gain : gains) gain += 1;
    tensors_.push_back(vector_tensor(name, std::move(gains)));
  }

  void add_layer(const std::string& prefix, const Dimensions& size) {
    add_norm(prefix + "attn_norm.weight", size.width);
    add_matrix(prefix + "attn_q.weight", {size.query_width(), size.width}, kInnerGain);
    add_matrix(prefix + "attn_k.weight", {size.key_width(), size.width}, kInnerGain);
    add_matrix(prefix + "attn_v.weight", {size.key_width(), size.width}, kInnerGain);
    add_matrix(prefix + "attn_output.weight", {size.width, size.query_width()}, kResidualGain);
    add_norm(prefix + "ffn_norm.weight", size.width);
    add_matrix(prefix + "ffn_gate.weight", {size.feed_forward, size.width}, kInnerGain);
    add_matrix(prefix + "ffn_up.weight", {size.feed_forward, size.width}, kInnerGain);
    add_matrix(prefix + "ffn_down.weight", {size.width, size.feed_forward}, kResidualGain);
  }

  std::vector<CheckpointTensor> take() && { return std::move(tensors_); }

 private:
  uint64_t next_seed() const { return uint64_t{tensors_.size()} << 32; }

  const formats::Mix& mix_;
  formats::ModelOutline outline_;
  std::vector<CheckpointTensor> tensors_;
};

}  // namespace

Checkpoint synthetic_checkpoint(const std::string& name) {
  const size_t colon = name.find(':');
  require(colon != std::string::npos, "a synthetic model is SHAPE:MIX, as llama-1b:Q4_K_M, not '{}'", name);
  const SyntheticShape& shape = shape_named(name.substr(0, colon));
  const formats::Mix mix(name.substr(colon + 1));
  const Dimensions& size = shape.size;

  RandomTensors tensors(mix, shape);
  const Shape table{size.vocabulary, size.width};
  tensors.add_matrix("token_embd.weight", table,
                     shape.is_tied ? kLogitGain : std::sqrt(static_cast<float>(size.width)));
  for (int64_t i = 0; i < size.layers; ++i) tensors.add_layer(layer_prefix(i), size);
  tensors.add_norm("output_norm.weight", size.width);
  if (!shape.is_tied) tensors.add_matrix("output.weight", table, kLogitGain);

  Checkpoint checkpoint{metadata_of(name, size), std::move(tensors).take()};
  record_mix(mix, checkpoint.metadata);
  return checkpoint;
}

}  // namespace nybble
