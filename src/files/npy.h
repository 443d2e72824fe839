#pragma once

#include <cstdint>
#include <filesystem>
#include <span>

#include "base/output_file.h"
#include "nybble/shape.h"

namespace nybble {

/// Writes a float32 array in NumPy's .npy format as it streams by. The file appears at `commit`, or not at all.
class NpyWriter {
 public:
  NpyWriter(const std::filesystem::path& path, const Shape& shape);

  /// The next elements, in pieces of any size.
  void write(std::span<const float> values);
  /// Throws unless exactly the shape's elements were written.
  void commit();

 private:
  OutputFile file_;
  Shape shape_;
  int64_t written_ = 0;
};

}  // namespace nybble
