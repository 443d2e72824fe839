#pragma once

#include <cstddef>
#include <filesystem>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/mapped_file.h"
#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble {

/// A tensor as it lies in a file. Its bytes live as long as the TensorFile, and may have any alignment.
struct TensorEntry {
  std::string name;
  Type type = Type::F32;
  Shape shape;
  std::span<const std::byte> bytes;
};

/// The named tensors of one mapped file, or of a set of shards.
class TensorFile {
 public:
  /// The path that was opened.
  const std::filesystem::path& path() const { return path_; }
  /// Every file that holds tensors.
  std::span<const std::filesystem::path> shards() const { return shards_; }

  /// In the order of their bytes.
  std::span<const TensorEntry> tensors() const { return tensors_; }
  /// Null if there is no such tensor. Throws if there is one that Nybble cannot represent.
  const TensorEntry* find(std::string_view name) const;
  /// Throws if there is no such tensor.
  const TensorEntry& at(std::string_view name) const;

  /// Drops a tensor's bytes, or a part of them, from resident memory. They stay valid. Any thread may call this.
  void release(std::span<const std::byte> bytes) const;

 protected:
  explicit TensorFile(std::filesystem::path path) : path_(std::move(path)) {}

  std::span<const std::byte> map_shard(const std::filesystem::path& path);
  /// Adds a shard's tensors. Throws if a name is taken, or if two of them share bytes.
  void add(std::vector<TensorEntry> tensors);
  /// Records a tensor that is an error only if it is asked for.
  void add_unreadable(const std::string& name, std::string reason);

 private:
  void require_new(std::string_view name) const;

  std::filesystem::path path_;
  std::vector<std::filesystem::path> shards_;
  std::vector<MappedFile> mappings_;
  std::vector<TensorEntry> tensors_;
  std::map<std::string, size_t, std::less<>> index_;
  std::map<std::string, std::string, std::less<>> unreadable_;
};

/// The bytes of a whole tensor. Throws unless its rows are whole blocks.
int64_t byte_size(Type type, const Shape& shape);

/// `size` bytes at `offset` of a file. Throws, with both sizes, if the file ends before they do.
std::span<const std::byte> file_range(std::span<const std::byte> file, uint64_t offset, uint64_t size);

}  // namespace nybble
