#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/gguf_metadata.h"
#include "files/tensor_file.h"

namespace nybble {

inline constexpr std::string_view kGgufMagic = "GGUF";
inline constexpr uint32_t kGgufDefaultAlignment = 32;

/// A mapped GGUF file of version 2 or 3. Nothing in it is trusted: the constructor checks every count, size and offset.
class GgufFile : public TensorFile {
 public:
  /// Any shard of a split file opens all of them.
  explicit GgufFile(const std::filesystem::path& path);

  uint32_t version() const { return version_; }
  /// That of the first shard.
  const GgufMetadata& metadata() const { return metadata_; }

 private:
  uint32_t version_ = 0;
  GgufMetadata metadata_;
};

/// The parts of a name such as "model-00002-of-00003.gguf".
struct GgufShardName {
  std::string stem;
  size_t number = 0;
  size_t count = 0;

  /// The names of the whole set, in order.
  std::vector<std::string> all() const;
};

std::optional<GgufShardName> parse_gguf_shard_name(std::string_view name);

}  // namespace nybble
