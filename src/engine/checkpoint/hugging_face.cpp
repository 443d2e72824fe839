#include "engine/checkpoint/hugging_face.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "engine/checkpoint/hugging_face_config.h"
#include "files/safetensors.h"
#include "text/vocabulary_gguf.h"

namespace nybble {
namespace {

using SharedFile = std::shared_ptr<const TensorFile>;

struct GgufName {
  std::string name;
  Rearrangement rearrangement;
  std::string expert;  ///< Its number, if the tensor is one matrix of a stack.
};

/// "model.layers.3.mlp.up_proj.weight" is the module "layers.{}.mlp.up_proj" of layer 3, and its "weight".
GgufName gguf_name(std::string name, const HuggingFaceConfig& config) {
  if (name.starts_with(config.prefix)) name.erase(0, config.prefix.size());
  const size_t last_dot = std::min(name.rfind('.'), name.size());
  std::string module = name.substr(0, last_dot);
  std::vector<std::string> numbers;
  for (size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1)) {
    const std::string part = module.substr(dot + 1, module.find('.', dot + 1) - dot - 1);
    if (part.empty() || part.find_first_not_of("0123456789") != std::string::npos) continue;
    numbers.push_back(part);
    module.replace(dot + 1, part.size(), "{}");
  }
  numbers.resize(2);
  const auto found = std::ranges::find(config.modules, module, &ModuleName::stored);
  require(found != config.modules.end(), "it has no place in this architecture, so this variant is not supported");
  const bool stays = found->rearrangement == Rearrangement::kPairRows && !config.pairs_rows;
  return {fmt::format(fmt::runtime(found->gguf), numbers[0]) + name.substr(last_dot),
          stays ? Rearrangement::kNone : found->rearrangement, numbers[1]};
}

/// Where row `row` of a query or key matrix is stored.
int64_t unpaired_row(int64_t row, int64_t head_size) {
  const int64_t in_head = row % head_size;
  return row - in_head + in_head / 2 + in_head % 2 * (head_size / 2);
}

CheckpointTensor with_paired_rows(CheckpointTensor tensor, int64_t head_size) {
  const size_t row_bytes = tensor.row_bytes();
  tensor.read = [stored = tensor.read, row_bytes, head_size](int64_t first_row, std::span<std::byte> rows) {
    for (size_t i = 0; i < rows.size() / row_bytes; ++i)
      stored(unpaired_row(first_row + i, head_size), rows.subspan(i * row_bytes, row_bytes));
  };
  return tensor;
}

CheckpointTensor transposed(const SharedFile& file, const TensorEntry& entry) {
  CheckpointTensor tensor = stored_tensor(file, entry);
  tensor.shape = {entry.shape[1], entry.shape[0]};
  const int64_t size = info(entry.type).block_bytes;
  tensor.read = [file, entry, size](int64_t first_row, std::span<std::byte> rows) {
    const int64_t columns = entry.shape[0];
    const int64_t count = std::ssize(rows) / (columns * size);
    for (int64_t column = 0; column < columns; ++column) {
      const std::byte* from = &entry.bytes[(column * entry.shape[1] + first_row) * size];
      for (int64_t row = 0; row < count; ++row)
        std::memcpy(&rows[(row * columns + column) * size], from + row * size, size);
    }
  };
  return tensor;
}

/// GGUF holds vectors as F32.
CheckpointTensor as_f32_vector(const CheckpointTensor& tensor, Rearrangement rearrangement, int64_t head_size) {
  const std::vector<float> stored = tensor.read_floats(0, 1);
  std::vector<float> values = stored;
  if (rearrangement == Rearrangement::kPairRows) {
    for (size_t i = 0; i < values.size(); ++i) values[i] = stored[unpaired_row(i, head_size)];
  }
  return vector_tensor(tensor.name, std::move(values));
}

CheckpointTensor in_gguf_form(const SharedFile& file, const TensorEntry& entry, Rearrangement rearrangement,
                              int64_t head_size) {
  const Shape& shape = entry.shape;
  require(is_float(entry.type) && (shape.rank() == 1 || shape.rank() == 2) && shape.elements() > 0,
          "it is {}{}, not a vector or matrix of F32, F16 or BF16", entry.type, shape);
  require(rearrangement != Rearrangement::kPairRows || (head_size % 2 == 0 && shape[0] % head_size == 0),
          "its {} rows are not heads of the even size {}", shape[0], head_size);
  const CheckpointTensor stored = stored_tensor(file, entry);
  if (shape.rank() == 1) return as_f32_vector(stored, rearrangement, head_size);
  if (rearrangement == Rearrangement::kPairRows) return with_paired_rows(stored, head_size);
  if (rearrangement == Rearrangement::kWiden) return float_tensor(entry.name, shape, stored.read_floats(0, shape[0]));
  return rearrangement == Rearrangement::kTranspose ? transposed(file, entry) : stored;
}

/// Matrices by their experts' numbers.
using Experts = std::map<std::string, CheckpointTensor>;

CheckpointTensor stacked(const std::string& name, const Experts& experts) {
  const auto parts = std::make_shared<std::vector<CheckpointTensor>>();
  for (size_t i = 0; i < experts.size(); ++i) {
    const auto found = experts.find(std::to_string(i));
    require(found != experts.end(), "expert {} is missing", i);
    parts->push_back(found->second);
    require(parts->back().type == parts->front().type && parts->back().shape == parts->front().shape,
            "experts 0 and {} differ in type or shape", i);
  }
  const CheckpointTensor& first = parts->front();
  const auto read = [parts, each = first.shape[-2], row_bytes = first.row_bytes()](int64_t row,
                                                                                   std::span<std::byte> rows) {
    while (!rows.empty()) {
      const int64_t count = std::min(std::ssize(rows) / row_bytes, each - row % each);
      (*parts)[row / each].read(row % each, rows.first(count * row_bytes));
      rows = rows.subspan(count * row_bytes);
      row += count;
    }
  };
  const auto release = [parts] {
    for (const CheckpointTensor& part : *parts) part.release();
  };
  return {name, first.type, {std::ssize(*parts), first.shape[-2], first.shape[-1]}, read, release};
}

bool have_same_rows(const CheckpointTensor& a, const CheckpointTensor& b) {
  constexpr int64_t kRowsBetweenReleases = 1024;
  bool same = a.type == b.type && a.shape == b.shape;
  std::vector<std::byte> a_row(a.row_bytes());
  std::vector<std::byte> b_row(b.row_bytes());
  for (int64_t row = 0; same && row < a.shape.rows(); ++row) {
    a.read(row, a_row);
    b.read(row, b_row);
    same = a_row == b_row;
    if (row % kRowsBetweenReleases != 0) continue;
    a.release();
    b.release();
  }
  return same;
}

/// Some checkpoints of tied models hold the table twice.
void settle_head(Checkpoint& checkpoint, bool is_tied) {
  std::vector<CheckpointTensor>& tensors = checkpoint.tensors;
  const auto table = std::ranges::find(tensors, "token_embd.weight", &CheckpointTensor::name);
  const auto head = std::ranges::find(tensors, "output.weight", &CheckpointTensor::name);
  require(is_tied || head != tensors.end(),
          "{}: the tensor 'lm_head.weight' is missing, and tie_word_embeddings is false", checkpoint.name());
  if (is_tied && head != tensors.end() && table != tensors.end() && have_same_rows(*table, *head)) tensors.erase(head);
}

}  // namespace

Checkpoint open_hugging_face_folder(const std::filesystem::path& folder) {
  const HuggingFaceConfig config = read_hugging_face_config(folder);
  const SharedFile file = std::make_shared<const SafetensorsFile>(folder);
  Checkpoint checkpoint{.metadata = config.metadata, .inputs = {file->shards().begin(), file->shards().end()}};
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() != ".gguf") checkpoint.inputs.push_back(path);
  }
  if (!config.rope_divisors.empty())
    checkpoint.tensors.push_back(vector_tensor("rope_freqs.weight", config.rope_divisors));
  std::vector<std::string> order;
  std::map<std::string, Experts> by_name;
  for (const TensorEntry& entry : file->tensors()) {
    with_context(checkpoint.describe(entry.name), [&] {
      const auto [name, rearrangement, expert] = gguf_name(entry.name, config);
      if (rearrangement == Rearrangement::kDrop) return;
      if (!by_name.contains(name)) order.push_back(name);
      CheckpointTensor tensor = in_gguf_form(file, entry, rearrangement, config.size.head_size);
      tensor.name = name;
      require(by_name[name].emplace(expert, std::move(tensor)).second, "another tensor also stands for {}", name);
    });
  }
  for (const std::string& name : order) {
    const Experts& parts = by_name.at(name);
    checkpoint.tensors.push_back(parts.contains("") ? parts.at("") : with_context(checkpoint.describe(name), [&] {
      return stacked(name, parts);
    }));
  }
  settle_head(checkpoint, config.is_tied);

  if (has_vocabulary(folder)) {
    write_vocabulary(read_vocabulary(folder), checkpoint.metadata);
  } else {
    checkpoint.metadata.set("tokenizer.ggml.model", "none");
  }
  return checkpoint;
}

}  // namespace nybble
