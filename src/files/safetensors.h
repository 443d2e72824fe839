#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "files/tensor_file.h"

namespace nybble {

inline constexpr std::string_view kSafetensorsName = "model.safetensors";
inline constexpr std::string_view kSafetensorsIndexName = "model.safetensors.index.json";

/// Mapped safetensors files, checked like GGUF files. A tensor that has no Type (BOOL, U8, FP8) or more than four
/// dimensions is not listed, and is an error only when it is asked for: checkpoints carry such masks, unused.
class SafetensorsFile : public TensorFile {
 public:
  /// `path` is a .safetensors file, the .json index of a sharded set, or a model's folder that holds either.
  explicit SafetensorsFile(const std::filesystem::path& path);

  /// The U8 tensors, as if they were I8, for those who know what is packed in them.
  std::span<const TensorEntry> packed_tensors() const { return packed_; }

 private:
  void read_shard(const std::filesystem::path& path);

  std::vector<TensorEntry> packed_;
};

/// Whether `path` is one of the three things that SafetensorsFile takes, going by its name.
bool names_safetensors(const std::filesystem::path& path);

/// The names of the files that an index lists, in order. They are plain names, in the index's own folder.
std::vector<std::string> safetensors_shard_names(const std::filesystem::path& index);

}  // namespace nybble
