#include "engine/checkpoint/checkpoint.h"

#include <algorithm>

#include "engine/checkpoint/hugging_face/folder.h"
#include "engine/checkpoint/tensor_reader.h"
#include "engine/checkpoint/whisper_bin.h"
#include "files/gguf_writer.h"
#include "hub/hub.h"

namespace nybble {
namespace {

Checkpoint open_gguf(const std::filesystem::path& path) {
  const auto file = std::make_shared<const GgufFile>(path);
  Checkpoint checkpoint{.metadata = file->metadata(), .inputs = {file->shards().begin(), file->shards().end()}};
  for (const TensorEntry& entry : file->tensors()) checkpoint.tensors.push_back(stored_tensor(file, entry));
  return checkpoint;
}

}  // namespace

std::vector<float> CheckpointTensor::read_floats(int64_t first_row, int64_t rows) const {
  std::vector<std::byte> stored(rows * row_bytes());
  read(first_row, stored);
  std::vector<float> values(rows * shape[-1]);
  decode(type, stored, values);
  return values;
}

std::string Checkpoint::describe(std::string_view tensor) const {
  return fmt::format("{}: tensor '{}'", name(), tensor);
}

int64_t Checkpoint::bytes() const {
  int64_t total = 0;
  for (const CheckpointTensor& tensor : tensors) total += tensor.bytes();
  return total;
}

int64_t Checkpoint::parameters() const {
  int64_t total = 0;
  for (const CheckpointTensor& tensor : tensors) total += tensor.shape.elements();
  return total;
}

Checkpoint open_checkpoint(const std::string& name, const Log& log, const Progress& progress) {
  const std::filesystem::path path = resolve_model(name, {.progress = progress, .log = log});
  if (std::filesystem::is_directory(path)) return open_hugging_face_folder(path);
  return is_whisper_bin(path) ? open_whisper_bin(path) : open_gguf(path);
}

void save_checkpoint(const Checkpoint& checkpoint, const std::filesystem::path& path, int threads,
                     const Progress& progress) {
  require_not_input(path, checkpoint.inputs);
  std::vector<TensorEntry> entries;
  entries.reserve(checkpoint.tensors.size());
  for (const CheckpointTensor& tensor : checkpoint.tensors) entries.push_back({tensor.name, tensor.type, tensor.shape});
  GgufWriter writer(path, checkpoint.metadata, entries);
  TensorReader reader(checkpoint, threads, {"Writing", checkpoint.bytes(), progress});
  for (const CheckpointTensor& tensor : checkpoint.tensors)
    reader.read(tensor, [&](int64_t, std::span<const std::byte> piece) { writer.write(piece); });
  writer.commit();
}

CheckpointTensor stored_tensor(const std::shared_ptr<const TensorFile>& file, const TensorEntry& entry) {
  const int64_t row_bytes = byte_size(entry.type, entry.shape[-1]);
  const auto read = [file, bytes = entry.bytes, row_bytes](int64_t first_row, std::span<std::byte> rows) {
    std::copy_n(bytes.data() + first_row * row_bytes, rows.size(), rows.data());
  };
  return {entry.name, entry.type, entry.shape, read, [file, bytes = entry.bytes] { file->release(bytes); }};
}

CheckpointTensor float_tensor(const std::string& name, const Shape& shape, const std::vector<float>& values) {
  const auto held = std::make_shared<const std::vector<float>>(values);
  return {name, Type::F32, shape, [held, columns = shape[-1]](int64_t first_row, std::span<std::byte> rows) {
            std::ranges::copy(std::as_bytes(std::span(*held).subspan(first_row * columns)).first(rows.size()),
                              rows.begin());
          }};
}

CheckpointTensor vector_tensor(const std::string& name, const std::vector<float>& values) {
  return float_tensor(name, {std::ssize(values)}, values);
}

}  // namespace nybble
