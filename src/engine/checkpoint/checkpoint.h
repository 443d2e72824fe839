#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "files/gguf_metadata.h"
#include "files/tensor_file.h"
#include "nybble/progress.h"

namespace nybble {

/// A tensor whose rows are made when they are asked for: copied from a file, rearranged, converted or invented.
struct CheckpointTensor {
  /// Reading is fastest in whole runs of this many rows.
  static constexpr int64_t kRunRows = 16;

  std::string name;
  Type type = Type::F32;
  Shape shape;
  /// Fills `rows` with whole rows from `first_row` on, in the layout of files. Threads may call it at once.
  std::function<void(int64_t first_row, std::span<std::byte> rows)> read;
  /// Drops from resident memory what `read` has touched of a file.
  std::function<void()> release = [] {};

  int64_t row_bytes() const { return byte_size(type, shape[-1]); }
  int64_t bytes() const { return byte_size(type, shape); }
  std::vector<float> read_floats(int64_t first_row, int64_t rows) const;
};

/// A model as a GGUF file would hold it, wherever it comes from. It keeps its files open, and reads nothing ahead.
struct Checkpoint {
  GgufMetadata metadata;
  std::vector<CheckpointTensor> tensors;
  /// The files that it comes from, which saving it must not replace.
  std::vector<std::filesystem::path> inputs;

  /// What errors call it.
  const std::string& name() const { return metadata.source(); }
  /// "NAME: tensor 'TENSOR'".
  std::string describe(std::string_view tensor) const;
  int64_t bytes() const;
  int64_t parameters() const;
};

/// Opens a GGUF file, a Hugging Face folder, or a Hugging Face id, which it downloads if need be.
Checkpoint open_checkpoint(const std::string& name, const Log& log = {}, const Progress& progress = {});

/// Writes one GGUF file, whole or not at all. Zero threads means one for each core.
void save_checkpoint(const Checkpoint& checkpoint, const std::filesystem::path& path, int threads = 0,
                     const Progress& progress = {});

/// A tensor just as it lies in `file`, which it keeps open.
CheckpointTensor stored_tensor(const std::shared_ptr<const TensorFile>& file, const TensorEntry& entry);

/// An F32 tensor that is held in memory.
CheckpointTensor float_tensor(const std::string& name, const Shape& shape, const std::vector<float>& values);
CheckpointTensor vector_tensor(const std::string& name, const std::vector<float>& values);

}  // namespace nybble
