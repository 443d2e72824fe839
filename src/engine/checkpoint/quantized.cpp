#include "engine/checkpoint/quantized.h"

#include <algorithm>

#include "models/settings.h"

namespace nybble {
namespace {

constexpr uint32_t kQuantizationVersion = 2;

CheckpointTensor converted(const CheckpointTensor& source, Type type) {
  const int64_t row_bytes = byte_size(type, source.shape[-1]);
  const auto read = [source, type, row_bytes](int64_t first_row, std::span<std::byte> rows) {
    encode(type, source.read_floats(first_row, std::ssize(rows) / row_bytes), rows);
  };
  return {source.name, type, source.shape, read, source.release};
}

}  // namespace

formats::ModelOutline outline_of(const Checkpoint& checkpoint) {
  const Settings settings(checkpoint.metadata);
  const int64_t heads = settings.count("attention.head_count", 1);
  return {.layers = static_cast<int>(settings.count("block_count")),
          .queries_per_key = static_cast<int>(heads / settings.count("attention.head_count_kv", heads)),
          .experts = settings.get("expert_count", 0),
          .tied_output = std::ranges::count(checkpoint.tensors, "output.weight", &CheckpointTensor::name) == 0};
}

void record_mix(const formats::Mix& mix, GgufMetadata& metadata) {
  metadata.set("general.file_type", mix.file_type());
  metadata.set("general.quantization_version", kQuantizationVersion);
}

Checkpoint quantized(Checkpoint checkpoint, const formats::Mix& mix) {
  const formats::ModelOutline outline = outline_of(checkpoint);
  for (CheckpointTensor& tensor : checkpoint.tensors) {
    const std::optional<Type> type = mix.choose(tensor.name, tensor.shape, outline);
    if (type && *type != tensor.type) tensor = converted(tensor, *type);
  }
  record_mix(mix, checkpoint.metadata);
  return checkpoint;
}

}  // namespace nybble
