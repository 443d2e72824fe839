#include "engine/checkpoint/quantized.h"

#include <algorithm>
#include <cmath>

namespace nybble {
namespace {

constexpr uint32_t kQuantizationVersion = 2;
// Below this many bits a weight, a model made without an importance matrix is barely usable.
constexpr double kFewBits = 2.6;

/// A count among the architecture's keys. Some give one for each layer, and some layers have none.
int count_of(const GgufMetadata& metadata, std::string_view name, int fallback) {
  const std::string key = fmt::format("{}.{}", metadata.get<std::string>("general.architecture", ""), name);
  if (!metadata.contains(key)) return fallback;
  if (metadata.at(key).type() != GgufType::kArray) return metadata.get<int>(key);
  const auto counts = metadata.get<std::vector<int>>(key);
  return counts.empty() ? fallback : std::ranges::max(counts);
}

formats::ModelOutline outline_of(const Checkpoint& checkpoint, bool has_importance) {
  const GgufMetadata& metadata = checkpoint.metadata;
  const int heads = count_of(metadata, "attention.head_count", 1);
  return {.layers = count_of(metadata, "block_count", 0),
          .queries_per_key = heads / std::max(1, count_of(metadata, "attention.head_count_kv", heads)),
          .experts = count_of(metadata, "expert_count", 0),
          .tied_output = std::ranges::count(checkpoint.tensors, "output.weight", &CheckpointTensor::name) == 0,
          .has_importance = has_importance};
}

using Sums = std::shared_ptr<const std::vector<float>>;

/// Null if the file has none for this tensor.
Sums sums_for(const CheckpointTensor& tensor, const std::shared_ptr<const ImportanceFile>& file) {
  if (!file || !file->sums.contains(tensor.name)) return nullptr;
  const std::vector<float>& sums = file->sums.at(tensor.name);
  const int64_t needed = tensor.shape.with(-2, 1).elements();
  // The embedding is looked up, not multiplied, so an entry of another size describes something else.
  if (std::ssize(sums) != needed && tensor.name == "token_embd.weight") return nullptr;
  require(std::ssize(sums) == needed,
          "{}: its entry for '{}' has {} values, but that tensor needs {}; it is for another model",
          file->path.native(), tensor.name, sums.size(), needed);
  return {file, &sums};
}

/// Float types would take these in silence.
void require_in_range(Type type, std::span<const float> weights) {
  const float largest = type == Type::F16 ? 65519.F : std::numeric_limits<float>::max();
  const auto outside = std::ranges::find_if_not(weights, [&](float weight) { return std::abs(weight) <= largest; });
  if (outside == weights.end()) return;
  require(std::isfinite(*outside), "a weight is {}; the model is damaged", std::isnan(*outside) ? "NaN" : "infinite");
  fail("a weight is {:g}, which is too large for {}; choose BF16", *outside, type);
}

CheckpointTensor converted(const CheckpointTensor& source, Type type, const Sums& sums) {
  const auto read = [source, type, sums](int64_t row, std::span<std::byte> rows) {
    const int64_t columns = source.shape[-1];
    const int64_t row_bytes = byte_size(type, columns);
    const int64_t matrix_rows = source.shape[-2];
    // Each expert's matrix has its own importance, so no step crosses from one to the next.
    while (!rows.empty()) {
      const int64_t count = std::min(std::ssize(rows) / row_bytes, matrix_rows - row % matrix_rows);
      const std::vector<float> weights = source.read_floats(row, count);
      if (!is_quantized(type)) require_in_range(type, weights);
      encode(type, weights, rows.first(count * row_bytes),
             sums ? std::span(*sums).subspan(row / matrix_rows * columns, columns) : std::span<const float>());
      rows = rows.subspan(count * row_bytes);
      row += count;
    }
  };
  return {source.name, type, source.shape, read, source.release};
}

void record_importance(const ImportanceFile& importance, GgufMetadata& metadata) {
  metadata.set("quantize.imatrix.file", importance.path.filename().native());
  metadata.set("quantize.imatrix.entries_count", static_cast<uint32_t>(importance.sums.size()));
  if (!importance.dataset.empty()) metadata.set("quantize.imatrix.dataset", importance.dataset);
  if (importance.chunks > 0) metadata.set("quantize.imatrix.chunks_count", importance.chunks);
}

/// Something that is true of some of the matrices, and is said once for them all.
struct Remark {
  std::string_view text;
  int count = 0;
  std::string example;

  void add_if(bool holds, const std::string& tensor) {
    if (holds && count++ == 0) example = tensor;
  }

  void tell(const Log& log) const {
    if (count == 0 || !log) return;
    log(fmt::format("{}{}: {}", example, count > 1 ? fmt::format(" and {} more", count - 1) : "", text));
  }
};

}  // namespace

void record_mix(const formats::Mix& mix, GgufMetadata& metadata) {
  metadata.set("general.file_type", mix.file_type());
  metadata.set("general.quantization_version", kQuantizationVersion);
}

Checkpoint quantized(Checkpoint checkpoint, const formats::Mix& mix,
                     const std::shared_ptr<const ImportanceFile>& importance, const Log& log) {
  if (importance) {
    require(std::ranges::any_of(checkpoint.tensors,
                                [&](const auto& tensor) { return importance->sums.contains(tensor.name); }),
            "{}: it names none of the tensors of {}; it is for another model", importance->path.native(),
            checkpoint.name());
    record_importance(*importance, checkpoint.metadata);
    checkpoint.inputs.push_back(importance->path);
  }
  record_mix(mix, checkpoint.metadata);

  Remark substituted{"the rows are not whole blocks of the usual format, so a larger format stands in"};
  Remark requantized{"quantized already, so the errors add up; the original model would give a better result"};
  Remark unguided{importance ? "not in the importance matrix, so quantized without it"
                             : "with so few bits and no importance matrix (--imatrix), expect poor results"};
  const formats::ModelOutline outline = outline_of(checkpoint, importance != nullptr);
  for (CheckpointTensor& tensor : checkpoint.tensors) {
    const std::optional<Type> type = mix.choose(tensor.name, tensor.shape, outline);
    if (!type || is_integer(tensor.type)) continue;
    substituted.add_if(type != mix.prefer(tensor.name, tensor.shape, outline), tensor.name);
    if (type == tensor.type) continue;
    const Sums sums = sums_for(tensor, importance);
    const bool has_few_bits = 8.0 * info(*type).block_bytes / info(*type).block_size < kFewBits;
    // llama-imatrix leaves out the tensors outside the layers.
    const bool wants_importance = is_quantized(*type) && (importance ? tensor.name.starts_with("blk.") : has_few_bits);
    unguided.add_if(wants_importance && !sums, tensor.name);
    requantized.add_if(is_quantized(tensor.type) && is_quantized(*type), tensor.name);
    tensor = converted(tensor, *type, sums);
  }
  for (const Remark* remark : {&substituted, &requantized, &unguided}) remark->tell(log);
  return checkpoint;
}

}  // namespace nybble
