#include "engine/checkpoint/synthetic.h"

#include <algorithm>
#include <cmath>

#include "engine/checkpoint/quantized.h"
#include "engine/checkpoint/synthetic_shapes.h"
#include "formats/random.h"
#include "models/architecture.h"
#include "models/whisper.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

// The size of a product's results for inputs of size 1. Each layer adds a fraction of what the embedding starts with,
// and logits spread as a trained model's do.
constexpr float kInnerGain = 1.25F;
constexpr float kResidualGain = 0.4F;
constexpr float kLogitGain = 2.5F;
constexpr float kVectorDeviation = 0.1F;
constexpr float kDecayRate = -0.5F;  // Far enough below zero that no state grows.
// Smaller weights, for mixtures of experts. With those above, attention makes all tokens alike in the deep layers, and
// routers then send them to the same few experts.
constexpr float kRoutedInnerDeviation = 0.02F;
constexpr float kRoutedResidualDeviation = 0.005F;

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

/// Notes the tensors that an architecture asks for, and gives it placeholders.
class TensorList : public Weights {
 public:
  struct Entry {
    std::string name;
    Shape shape;
    bool is_weight;
  };

  explicit TensorList(const SyntheticShape& model) : model_(model) {}

  bool has(const std::string& name) const override {
    if (name == "output.weight") return !model_.is_tied;
    if (name == "output.bias") return false;
    if (name.ends_with("ffn_gate.weight") || name.ends_with("ffn_gate_shexp.weight")) return true;
    return std::ranges::any_of(model_.optional_tensors, [&](std::string_view end) { return name.ends_with(end); });
  }
  int64_t rows_of(const std::string& /*name*/) const override { return model_.size.vocabulary; }
  std::vector<Tensor> parts(const std::string& name, const std::vector<Shape>& shapes, int64_t /*rounds*/) override {
    entries_.push_back({name, stacked_shape(shapes), true});
    return {shapes.size(), input(shapes[0])};
  }
  std::vector<float> values(const std::string& name, const Shape& shape) override {
    entries_.push_back({name, shape, false});
    return std::vector<float>(shape.elements(), 1);
  }
  Tensor constant(const Shape& shape, std::span<const float> /*values*/) override { return input(shape); }
  void ignore(const std::string& /*prefix*/) override {}

  /// In the order of use.
  std::vector<Entry> take() && {
    std::ranges::stable_partition(entries_, [](const Entry& entry) { return entry.name != "output.weight"; });
    return std::move(entries_);
  }

 private:
  const SyntheticShape& model_;
  std::vector<Entry> entries_;
};

float deviation_of(const TensorList::Entry& matrix, const SyntheticShape& model) {
  const float unit = 1 / std::sqrt(static_cast<float>(matrix.shape[-1]));
  if (matrix.name == "token_embd.weight") return model.is_tied ? kLogitGain * unit : 1;
  if (matrix.name == "output.weight") return kLogitGain * unit;
  const auto mentions = [&](std::string_view part) { return matrix.name.find(part) != std::string::npos; };
  const bool is_residual = mentions("attn_output") || mentions("ffn_down") || mentions("ssm_out");
  if (model.size.experts > 0) return is_residual ? kRoutedResidualDeviation : kRoutedInnerDeviation;
  return (is_residual ? kResidualGain : kInnerGain) * unit;
}

CheckpointTensor random_values(const TensorList::Entry& entry, uint64_t seed) {
  std::vector<float> values(entry.shape.elements());
  formats::fill_random(Type::F32, std::as_writable_bytes(std::span(values)), seed, kVectorDeviation);
  const float mean = entry.name.ends_with("norm.weight") || entry.name == "rope_freqs.weight" ? 1
                     : entry.name.ends_with("ssm_a")                                          ? kDecayRate
                                                                                              : 0;
  for (float& value : values) value += mean;
  return float_tensor(entry.name, entry.shape, values);
}

}  // namespace

Checkpoint synthetic_checkpoint(const std::string& name) {
  const size_t colon = name.find(':');
  require(colon != std::string::npos, "a synthetic model is SHAPE:MIX, as llama-1b:Q4_K_M, not '{}'", name);
  const size_t second_colon = std::min(name.find(':', colon + 1), name.size());
  SyntheticShape model = synthetic_shape(name.substr(0, colon));
  if (second_colon < name.size()) change_sizes(model.size, std::string_view(name).substr(second_colon + 1));
  const formats::Mix mix(name.substr(colon + 1, second_colon - colon - 1));

  Checkpoint checkpoint{model.metadata(name)};
  write_vocabulary(synthetic_vocabulary(model.size.vocabulary), checkpoint.metadata);
  record_mix(mix, checkpoint.metadata);
  TensorList list(model);
  if (const Settings settings(checkpoint.metadata); model.architecture == Whisper::kArchitecture) {
    const Whisper network(settings, list);
  } else {
    load_architecture(settings, list);
  }

  const formats::ModelOutline outline{.layers = static_cast<int>(model.size.layers),
                                      .queries_per_key = static_cast<int>(model.size.heads / model.size.key_heads),
                                      .experts = static_cast<int>(model.size.experts),
                                      .tied_output = model.is_tied};
  for (const TensorList::Entry& entry : std::move(list).take()) {
    const uint64_t seed = uint64_t{checkpoint.tensors.size()} << 32;
    const Type type = mix.choose(entry.name, entry.shape, outline).value_or(Type::F32);
    const RandomRows rows{type, byte_size(type, entry.shape[-1]), seed, deviation_of(entry, model)};
    checkpoint.tensors.push_back(entry.is_weight ? CheckpointTensor{entry.name, type, entry.shape, rows}
                                                 : random_values(entry, seed));
  }
  return checkpoint;
}

}  // namespace nybble
