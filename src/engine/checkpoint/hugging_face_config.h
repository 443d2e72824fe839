#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "files/gguf_metadata.h"
#include "models/dimensions.h"

namespace nybble {

/// How a tensor's GGUF form differs from the stored one.
enum class Rearrangement : uint8_t {
  kNone,
  kPairRows,   ///< If `pairs_rows`, each head's two halves interleave, so that rotary pairs are adjacent.
  kWiden,      ///< To F32: a small error in a router would choose other experts.
  kTranspose,  ///< GPT-2 stores its matrices as [inputs, outputs].
  kDrop,       ///< A mask or table that was saved but is not a parameter.
};

/// The GGUF name of a module. A `{}` in both stands for the layer's number, and a second one for an expert's.
struct ModuleName {
  std::string_view stored;
  std::string_view gguf;
  Rearrangement rearrangement = Rearrangement::kNone;
};

/// What config.json says, in GGUF's terms.
struct HuggingFaceConfig {
  GgufMetadata metadata;
  Dimensions size;
  bool is_tied = false;
  bool pairs_rows = false;
  std::string_view prefix;  ///< Before the names of all modules but the head, in some checkpoints.
  std::span<const ModuleName> modules;
  std::vector<float> rope_divisors;  ///< Llama 3's scaling, which GGUF holds as a tensor.
};

/// Throws, naming the key, for a model type or a setting that is not supported.
HuggingFaceConfig read_hugging_face_config(const std::filesystem::path& folder);

}  // namespace nybble
