#include "files/gguf_writer.h"

#include <algorithm>
#include <set>

#include "base/arithmetic.h"

namespace nybble {
namespace {

constexpr uint32_t kVersion = 3;

std::string padding_after(size_t size) {
  std::string padding(round_up(size, kGgufDefaultAlignment) - size, '\0');
  return padding;
}

void append_keys(std::string& header, const GgufMetadata& metadata) {
  for (const GgufMetadata::Entry& entry : metadata.entries()) {
    append_string(header, entry.key);
    append_number(header, static_cast<uint32_t>(entry.type));
    header += entry.bytes;
  }
}

void append_tensor(std::string& header, const TensorEntry& tensor, uint64_t offset) {
  append_string(header, tensor.name);
  append_number<uint32_t>(header, tensor.shape.rank());
  for (int axis = tensor.shape.rank() - 1; axis >= 0; --axis) append_number(header, tensor.shape[axis]);
  append_number(header, static_cast<uint32_t>(tensor.type));
  append_number(header, offset);
}

}  // namespace

GgufWriter::GgufWriter(const std::filesystem::path& path, GgufMetadata metadata, std::span<const TensorEntry> tensors)
    : file_(path) {
  for (const char* key : {"general.alignment", "split.no", "split.count", "split.tensors.count"}) metadata.erase(key);

  std::string header(kGgufMagic);
  append_number(header, kVersion);
  append_number<uint64_t>(header, tensors.size());
  append_number<uint64_t>(header, metadata.entries().size());
  append_keys(header, metadata);

  std::set<std::string_view> names;
  uint64_t offset = 0;
  for (const TensorEntry& tensor : tensors) {
    require(names.insert(tensor.name).second, "{}: two tensors are named '{}'", path.native(), tensor.name);
    const size_t size = with_context(fmt::format("{}: tensor '{}'", path.native(), tensor.name),
                                     [&] { return byte_size(tensor.type, tensor.shape); });
    append_tensor(header, tensor, offset);
    offset += round_up(size, kGgufDefaultAlignment);
    if (size > 0) sizes_.push_back(size);
  }
  file_.write(header + padding_after(header.size()));
}

void GgufWriter::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    require(current_ < sizes_.size(), "{}: {} bytes were written past the last tensor", file_.path().native(),
            bytes.size());
    const size_t count = std::min(bytes.size(), sizes_[current_] - written_);
    file_.write(bytes.first(count));
    bytes = bytes.subspan(count);
    written_ += count;
    if (written_ < sizes_[current_]) return;
    file_.write(padding_after(written_));
    written_ = 0;
    ++current_;
  }
}

void GgufWriter::commit() {
  require(current_ == sizes_.size(), "{}: only {} of {} tensors were written", file_.path().native(), current_,
          sizes_.size());
  file_.commit();
}

}  // namespace nybble
