// What config.json says, in GGUF's terms. Each family of models has a file that reads its settings and names its
// tensors.
#pragma once

#include "engine/checkpoint/hugging_face/fields.h"
#include "engine/checkpoint/rearranged.h"
#include "files/safetensors.h"
#include "models/recurrent_block.h"

namespace nybble {

struct HuggingFaceConfig;

struct StoredTensor {
  const std::shared_ptr<const SafetensorsFile>& file;
  const TensorEntry& entry;
  const HuggingFaceConfig& config;

  CheckpointTensor as_is() const { return stored_tensor(file, entry); }
};

/// The GGUF name of a module, whose weight and bias keep those endings, or of a lone parameter. A `{}` in both stands
/// for the layer's number, and a second one for an expert's. A stored tensor may have several names, or an empty one if
/// it is no parameter.
struct TensorName {
  std::string_view stored;
  std::string_view gguf;
  CheckpointTensor (*change)(const StoredTensor& stored) = nullptr;
};

struct HuggingFaceConfig {
  std::filesystem::path folder;
  GgufMetadata metadata;
  Dimensions size;
  RecurrentSizes recurrent;
  bool is_tied = false;
  bool norms_are_offsets = false;                  ///< A norm's gain is 1 more than what is stored.
  std::vector<std::span<const TensorName>> names;  ///< The last table that knows a tensor decides.
  std::vector<CheckpointTensor> tensors;           ///< Settings that GGUF holds as tensors.

  template <class T>
  void set(std::string_view key, const T& value) {
    set_setting(metadata, key, value);
  }
};

/// Throws, naming the key, for a model type or a setting that is not supported.
HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& folder);

// What several families share.

/// The sizes and names of a model that is laid out like Llama.
void read_decoder(const Fields& fields, HuggingFaceConfig& config);
int64_t read_head_size(const Fields& fields, const Dimensions& size);
/// The RoPE settings of the layers that see the whole context, wherever this version of transformers put them.
Fields rope_fields(const Fields& fields);
void read_rope(const Fields& rope, HuggingFaceConfig& config);
/// Whether each layer is of the type `other`, and not "full_attention". Empty if the config has no list.
std::vector<bool> read_layer_types(const Fields& fields, std::string_view other);
/// To F32. A small error in a router would choose other experts.
CheckpointTensor widened(const StoredTensor& stored);

void read_bert(const Fields& fields, HuggingFaceConfig& config);
void read_gemma3(const Fields& fields, HuggingFaceConfig& config);
void read_gemma4(const Fields& fields, HuggingFaceConfig& config);
void read_gpt2(const Fields& fields, HuggingFaceConfig& config);
void read_gpt_oss(const Fields& fields, HuggingFaceConfig& config);
void read_llama(const Fields& fields, HuggingFaceConfig& config);
void read_mamba2(const Fields& fields, HuggingFaceConfig& config);
void read_mistral(const Fields& fields, HuggingFaceConfig& config);
void read_phi3(const Fields& fields, HuggingFaceConfig& config);
void read_qwen(const Fields& fields, HuggingFaceConfig& config);
void read_qwen35(const Fields& fields, HuggingFaceConfig& config);
void read_whisper(const Fields& fields, HuggingFaceConfig& config);

}  // namespace nybble
