#pragma once

#include <cstddef>
#include <filesystem>
#include <span>
#include <string_view>

#include "base/open_file.h"

namespace nybble {

/// A file that appears whole at `commit`, or not at all; until then an older file of that name is untouched. Where the
/// file system has unnamed files, as Linux's usual ones do, even a killed process leaves nothing behind.
/// A device or a pipe cannot be replaced, and is written directly.
class OutputFile {
 public:
  explicit OutputFile(const std::filesystem::path& path);
  OutputFile(const OutputFile&) = delete;
  OutputFile& operator=(const OutputFile&) = delete;
  ~OutputFile();

  const std::filesystem::path& path() const { return file_.path(); }
  /// Not buffered: write large pieces.
  void write(std::span<const std::byte> bytes) const { file_.write(bytes); }
  void write(std::string_view text) const { write(std::as_bytes(std::span(text))); }
  void commit();

 private:
  OpenFile file_;
  std::filesystem::path target_;     // Empty when writing directly.
  std::filesystem::path temporary_;  // Empty while the file has no name.
};

/// Throws if writing to `output` would replace one of `inputs`, under any name or through any link.
void require_not_input(const std::filesystem::path& output, std::span<const std::filesystem::path> inputs);

/// A name beside `path` that nothing else uses, for something that is then renamed to `path`.
std::filesystem::path temporary_name(const std::filesystem::path& path);

}  // namespace nybble
