#pragma once

#include <filesystem>
#include <string>

#include "nybble/error.h"
#include "nybble/progress.h"

namespace nybble {

struct FetchOptions {
  /// Leaves out safetensors weights. A GGUF file holds its own vocabulary, and is always fetched whole.
  bool tokenizer_only = false;
  /// Counts bytes.
  Progress progress;
  Log log;
};

/// The local GGUF file (the first shard of a split one) or folder that `model` stands for. `model` is a path, or a
/// Hugging Face id, "owner/name" or "owner/name:Q4_K_M", which is downloaded unless the standard cache has it.
std::filesystem::path resolve_model(const std::string& model, const FetchOptions& options = {});

}  // namespace nybble
