#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace nybble {

/// Throws "PATH: cannot ACTION: " and the system's reason for the call that has just failed.
[[noreturn]] void fail_system(const std::filesystem::path& path, std::string_view action);

/// A file descriptor, and the path that its errors name.
class OpenFile {
 public:
  OpenFile() = default;
  /// `flags` are those of open(2).
  OpenFile(const std::filesystem::path& path, int flags);
  /// Takes over a descriptor.
  OpenFile(int descriptor, std::filesystem::path path) : descriptor_(descriptor), path_(std::move(path)) {}
  OpenFile(OpenFile&& other) noexcept { *this = std::move(other); }
  OpenFile& operator=(OpenFile&& other) noexcept;
  ~OpenFile();

  int descriptor() const { return descriptor_; }
  const std::filesystem::path& path() const { return path_; }
  struct stat status() const;

  /// Writes all of `bytes`.
  void write(std::span<const std::byte> bytes) const;
  /// Waits until what was written is on the disk.
  void sync() const;

 private:
  int descriptor_ = -1;
  std::filesystem::path path_;
};

/// All the bytes of a file or a pipe.
std::string read_file(const std::filesystem::path& path);

inline std::string_view as_text(std::span<const std::byte> bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

}  // namespace nybble
