#include "files/tensor_file.h"

#include <algorithm>

#include "base/fail.h"

namespace nybble {

const TensorEntry* TensorFile::find(std::string_view name) const {
  if (const auto found = index_.find(name); found != index_.end()) return &tensors_[found->second];
  if (const auto found = unreadable_.find(name); found != unreadable_.end())
    fail("{}: tensor '{}': {}", path_.native(), name, found->second);
  return nullptr;
}

const TensorEntry& TensorFile::at(std::string_view name) const {
  const TensorEntry* tensor = find(name);
  if (tensor == nullptr) fail("{}: there is no tensor named '{}'", path_.native(), name);
  return *tensor;
}

void TensorFile::release(std::span<const std::byte> bytes) const {
  for (const MappedFile& mapping : mappings_) mapping.release(bytes);
}

std::span<const std::byte> TensorFile::map_shard(const std::filesystem::path& path) {
  mappings_.emplace_back(path);
  shards_.push_back(path);
  return mappings_.back().bytes();
}

void TensorFile::require_new(std::string_view name) const {
  require(!index_.contains(name) && !unreadable_.contains(name), "two tensors are named '{}'", name);
}

// Without the check for shared bytes, a small file could make a loader allocate any amount of memory.
void TensorFile::add(std::vector<TensorEntry> tensors) {
  std::ranges::stable_sort(tensors, {}, [](const TensorEntry& tensor) { return tensor.bytes.data(); });
  const TensorEntry* previous = nullptr;
  for (const TensorEntry& tensor : tensors) {
    require_new(tensor.name);
    index_.emplace(tensor.name, tensors_.size());
    tensors_.push_back(tensor);
    if (tensor.bytes.empty()) continue;
    if (previous != nullptr && previous->bytes.data() + previous->bytes.size() > tensor.bytes.data())
      fail("the tensors '{}' and '{}' overlap; the file is damaged", previous->name, tensor.name);
    previous = &tensor;
  }
}

void TensorFile::add_unreadable(const std::string& name, std::string reason) {
  require_new(name);
  unreadable_.emplace(name, std::move(reason));
}

int64_t byte_size(Type type, const Shape& shape) { return byte_size(type, shape[-1]) * shape.rows(); }

std::span<const std::byte> file_range(std::span<const std::byte> file, uint64_t offset, uint64_t size) {
  uint64_t end = 0;
  require(!__builtin_add_overflow(offset, size, &end), "its offset or size overflows; the file is damaged");
  require(end <= file.size(), "it ends at byte {}, but the file has only {}: a partial download? Fetch it again", end,
          file.size());
  return file.subspan(offset, size);
}

}  // namespace nybble
