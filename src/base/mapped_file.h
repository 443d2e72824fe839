#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <utility>

namespace nybble {

/// A whole file, mapped for reading. Its bytes keep their address when the object moves.
class MappedFile {
 public:
  explicit MappedFile(const std::filesystem::path& path);
  MappedFile(MappedFile&& other) noexcept : bytes_(std::exchange(other.bytes_, {})) {}
  MappedFile& operator=(MappedFile&& other) noexcept;
  ~MappedFile();

  std::span<const std::byte> bytes() const { return bytes_; }

  /// Drops a range from resident memory, so that a loader does not hold both the file and its own copy. The range
  /// stays valid: it is read from the file again if it is touched. Ranges outside this file are left alone.
  void release(std::span<const std::byte> range) const;

 private:
  std::span<std::byte> bytes_;
};

}  // namespace nybble
