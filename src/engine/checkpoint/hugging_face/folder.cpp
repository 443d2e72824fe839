#include "engine/checkpoint/hugging_face/folder.h"

#include <algorithm>
#include <array>
#include <map>

#include "engine/checkpoint/hugging_face/config.h"
#include "text/vocabulary_gguf.h"

namespace nybble {

namespace {

// What may stand before the names of a language model's modules, in this order.
constexpr auto kWrappers =
    std::to_array<std::string_view>({"model.", "language_model.", "model.", "transformer.", "backbone.", "bert."});
// Parts for images, sound and training.
constexpr auto kOtherParts =
    std::to_array<std::string_view>({"vision_tower.", "visual.", "embed_vision.", "multi_modal_projector.",
                                     "audio_tower.", "embed_audio.", "mtp.", "cls."});
constexpr auto kEndings = std::to_array<std::pair<std::string_view, std::string_view>>(
    {{".weight", ".weight"}, {".bias", ".bias"}, {".gamma", ".weight"}, {".beta", ".bias"}});

/// "model.layers.3.mlp.up_proj.weight" is the module "layers.{}.mlp.up_proj" of layer 3, with the ending ".weight".
struct StoredName {
  std::string module;
  std::string ending;
  std::string layer;
  std::string expert;

  explicit StoredName(std::string name) : module(std::move(name)) {
    for (const std::string_view wrapper : kWrappers) {
      if (module.starts_with(wrapper)) module.erase(0, wrapper.size());
    }
    for (const auto& [stored, gguf] : kEndings) {
      if (!ending.empty() || !module.ends_with(stored)) continue;
      module.resize(module.size() - stored.size());
      ending = gguf;
    }
    for (size_t dot = module.find('.'); dot != std::string::npos; dot = module.find('.', dot + 1)) {
      const std::string part = module.substr(dot + 1, module.find('.', dot + 1) - dot - 1);
      if (part.empty() || part.find_first_not_of("0123456789") != std::string::npos) continue;
      (layer.empty() ? layer : expert) = part;
      module.replace(dot + 1, part.size(), "{}");
    }
  }
};

std::vector<TensorName> gguf_names(const StoredName& name, const HuggingFaceConfig& config) {
  if (std::ranges::any_of(kOtherParts, [&](std::string_view part) { return name.module.starts_with(part); })) return {};
  std::vector<TensorName> found;
  for (auto table = config.names.rbegin(); table != config.names.rend() && found.empty(); ++table)
    std::ranges::copy_if(*table, std::back_inserter(found),
                         [&](const TensorName& entry) { return entry.stored == name.module; });
  require(!found.empty(), "it has no place in this architecture, so this variant is not supported");
  std::erase_if(found, [](const TensorName& entry) { return entry.gguf.empty(); });
  return found;
}

CheckpointTensor in_gguf_form(const StoredTensor& stored, const TensorName& how, const std::string& name) {
  const TensorEntry& entry = stored.entry;
  const bool is_packed = entry.type == Type::I8 && how.stored.ends_with("_blocks");
  require((is_float(entry.type) || is_packed) && entry.shape.rank() > 0 && entry.shape.elements() > 0,
          "it is {}{}, not an array of F32, F16 or BF16", entry.type, entry.shape);
  CheckpointTensor tensor = how.change != nullptr ? how.change(stored) : stored.as_is();
  tensor.name = name;
  if (tensor.shape.rank() > 1) return tensor;
  // GGUF holds vectors as F32. The norm in a delta net is always stored as it is.
  if (stored.config.norms_are_offsets && name.ends_with("norm.weight") && !name.ends_with("ssm_norm.weight"))
    return with_values(tensor, [](float offset) { return offset + 1; });
  return with_values(tensor, [](float value) { return value; });
}

/// Gathers tensors in their GGUF form, and stacks those of experts.
class Converter {
 public:
  void add(const StoredTensor& stored) {
    const StoredName from(stored.entry.name);
    for (const TensorName& how : gguf_names(from, stored.config)) {
      const std::string name = fmt::format(fmt::runtime(how.gguf), from.layer) + from.ending;
      if (!by_name_.contains(name)) order_.push_back(name);
      require(by_name_[name].emplace(from.expert, in_gguf_form(stored, how, name)).second,
              "another tensor also stands for {}", name);
    }
  }

  void add_to(Checkpoint& checkpoint) const {
    for (const std::string& name : order_)
      checkpoint.tensors.push_back(with_context(checkpoint.describe(name), [&] { return joined(by_name_.at(name)); }));
  }

 private:
  using ByExpert = std::map<std::string, CheckpointTensor>;

  static CheckpointTensor joined(const ByExpert& parts) {
    if (parts.size() == 1 && parts.contains("")) return parts.at("");
    std::vector<CheckpointTensor> experts;
    for (size_t i = 0; i < parts.size(); ++i) {
      require(parts.contains(std::to_string(i)), "expert {} is missing", i);
      experts.push_back(parts.at(std::to_string(i)));
    }
    return stacked(std::move(experts));
  }

  std::vector<std::string> order_;
  std::map<std::string, ByExpert> by_name_;
};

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
  const auto file = std::make_shared<const SafetensorsFile>(folder);
  Checkpoint checkpoint{config.metadata, config.tensors, {file->shards().begin(), file->shards().end()}};
  for (const std::filesystem::path& path : std::filesystem::directory_iterator(folder)) {
    if (path.extension() != ".gguf") checkpoint.inputs.push_back(path);
  }
  Converter converter;
  for (const std::span<const TensorEntry> entries : {file->tensors(), file->packed_tensors()}) {
    for (const TensorEntry& entry : entries)
      with_context(checkpoint.describe(entry.name), [&] { converter.add({file, entry, config}); });
  }
  converter.add_to(checkpoint);
  settle_head(checkpoint, config.is_tied);

  if (has_vocabulary(folder)) {
    write_vocabulary(read_vocabulary(folder), checkpoint.metadata);
  } else {
    checkpoint.metadata.set("tokenizer.ggml.model", "none");
  }
  return checkpoint;
}

}  // namespace nybble
