#include "engine/weight_loader.h"

#include <algorithm>
#include <cmath>

#include "engine/checkpoint/rearranged.h"
#include "engine/checkpoint/tensor_reader.h"

namespace nybble {

WeightLoader::WeightLoader(const Checkpoint& checkpoint, Device device)
    : checkpoint_(checkpoint), device_(std::move(device)) {
  for (const CheckpointTensor& tensor : checkpoint.tensors) {
    by_name_.emplace(tensor.name, &tensor);
    unused_.insert(tensor.name);
  }
  constexpr double kMebibyte = 1 << 20;
  const int64_t free = device_.free_bytes();
  require(checkpoint.bytes() <= free,
          "{}: its weights take {:.1f} MiB, but {} has only {:.1f} MiB free; quantize it, or use another device",
          checkpoint.name(), checkpoint.bytes() / kMebibyte, device_.info().name, free / kMebibyte);
}

const CheckpointTensor& WeightLoader::find(const std::string& name) const {
  require(has(name), "{}: the tensor '{}' is missing", checkpoint_.name(), name);
  return *by_name_.at(name);
}

const CheckpointTensor& WeightLoader::use(const std::string& name, const Shape& shape) {
  const CheckpointTensor& tensor = find(name);
  require(tensor.shape.padded() == shape.padded(), "{}: the tensor '{}' is {}, but the model's settings call for {}",
          checkpoint_.name(), name, tensor.shape, shape);
  require(is_float(tensor.type) || is_quantized(tensor.type), "{}: the tensor '{}' is {}, which a weight cannot be",
          checkpoint_.name(), name, tensor.type);
  unused_.erase(name);
  return tensor;
}

int64_t WeightLoader::rows_of(const std::string& name) const {
  const Shape& shape = find(name).shape;
  require(shape.elements() > 0, "{}: the tensor '{}' is empty", checkpoint_.name(), name);
  return shape.rows();
}

std::vector<Tensor> WeightLoader::parts(const std::string& name, const std::vector<Shape>& shapes, int64_t rounds) {
  const CheckpointTensor& tensor = use(name, stacked_shape(shapes));
  const int64_t round = tensor.shape.rows() / rounds;
  std::vector<Tensor> parts;
  int64_t first = 0;
  for (const Shape& shape : shapes) {
    const int64_t turn = shape.rows() / rounds;
    const auto source_row = [=](int64_t row) { return row / turn * round + first + row % turn; };
    parts.push_back(device_.weight(shape, tensor.type));
    pending_.push_back({shapes.size() == 1 ? tensor : with_rows(tensor, shape, source_row), parts.back()});
    first += turn;
  }
  return parts;
}

std::vector<float> WeightLoader::values(const std::string& name, const Shape& shape) {
  const CheckpointTensor& tensor = use(name, shape);
  std::vector<float> values = tensor.read_floats(0, shape.rows());
  require(std::ranges::all_of(values, [](float value) { return std::isfinite(value); }),
          "{}: the tensor '{}' has a value that is not finite; the file is damaged", checkpoint_.name(), name);
  return values;
}

Tensor WeightLoader::constant(const Shape& shape, std::span<const float> values) {
  return device_.array(shape, values);
}

void WeightLoader::ignore(const std::string& prefix) {
  std::erase_if(unused_, [&](std::string_view name) { return name.starts_with(prefix); });
}

void WeightLoader::fill(int threads, const Progress& progress) const {
  if (!unused_.empty()) {
    fail("{}: the tensor '{}' has no place in this architecture, so this variant of it is not supported",
         checkpoint_.name(), *unused_.begin());
  }
  int64_t total = 0;
  for (const Pending& part : pending_) total += byte_size(part.weight.type(), part.weight.shape().elements());
  TensorReader reader(checkpoint_, threads, {"Loading", total, progress});
  for (const Pending& part : pending_) {
    reader.read(part.source,
                [&](int64_t row, std::span<const std::byte> piece) { device_.write(part.weight, piece, row); });
  }
}

}  // namespace nybble
