#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include "base/output_file.h"
#include "files/gguf.h"

namespace nybble {

/// Writes one GGUF version 3 file as its tensors stream by. The file appears at `commit`, or not at all.
class GgufWriter {
 public:
  /// Takes the name, type and shape of each tensor, and not its bytes. Keys that describe how another file was laid
  /// out (its alignment and its shards) are left out.
  GgufWriter(const std::filesystem::path& path, GgufMetadata metadata, std::span<const TensorEntry> tensors);

  /// The next bytes of the tensors, in their order, in pieces of any size. The writer adds the padding.
  void write(std::span<const std::byte> bytes);
  /// Throws unless every tensor is complete.
  void commit();

 private:
  OutputFile file_;
  std::vector<size_t> sizes_;  // Of the tensors that are not empty.
  size_t current_ = 0;
  size_t written_ = 0;  // Of the current tensor.
};

}  // namespace nybble
