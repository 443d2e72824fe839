#include "nybble/device.h"

#include "backend/driver.h"

namespace nybble {
namespace {

Tensor stored(Backend& backend, Node::Kind kind, const Shape& shape, Type type, Use use) {
  auto node = std::make_shared<Node>(kind, type, shape);
  const bool is_weight = kind == Node::Kind::kWeight;
  const auto packed = is_weight && shape.elements() > 0 ? backend.packed_bytes(type, shape) : std::nullopt;
  node->layout = packed ? Layout::kPacked : Layout::kFile;
  node->buffer = backend.allocate(packed.value_or(node->bytes()), use);
  node->home = &backend;
  return Tensor(std::move(node));
}

Tensor filled(const Device& device, const Tensor& tensor, std::span<const std::byte> bytes) {
  require(std::ssize(bytes) == tensor.node().bytes(), "{} takes {} bytes, but {} were given", tensor,
          tensor.node().bytes(), bytes.size());
  device.write(tensor, bytes);
  return tensor;
}

Operand operand_on(const Backend& backend, const Tensor& tensor) {
  require(tensor.node().home == &backend, "{} is not a whole array or weight of this {} device", tensor,
          backend.info().name);
  return Memory{}[tensor];
}

}  // namespace

Device::Device(std::string_view name, const DeviceOptions& options) : backend_(open_backend(name, options)) {}

const DeviceInfo& Device::info() const { return backend_->info(); }
int64_t Device::allocated_bytes() const { return backend_->allocated_bytes(); }
int64_t Device::free_bytes() const { return backend_->free_bytes(); }

Tensor Device::zeros(const Shape& shape, Type type) const {
  return stored(*backend_, Node::Kind::kArray, shape, type, Use::kZeros);
}

Tensor Device::array(const Shape& shape, Type type, std::span<const std::byte> bytes) const {
  return filled(*this, stored(*backend_, Node::Kind::kArray, shape, type, Use::kArena), bytes);
}

Tensor Device::weight(const Shape& shape, Type type) const {
  require(shape.rank() >= 2 && (is_float(type) || is_quantized(type)),
          "a weight is a matrix of floats or blocks, not {}{}", type, shape);
  return stored(*backend_, Node::Kind::kWeight, shape, type, Use::kWeights);
}

Tensor Device::weight(const Shape& shape, Type type, std::span<const std::byte> bytes) const {
  return filled(*this, weight(shape, type), bytes);
}

Tensor Device::weight(const Shape& shape, Type type, std::span<const float> values) const {
  require(std::ssize(values) == shape.elements(), "a weight {} takes {} values, but {} were given", shape,
          shape.elements(), values.size());
  std::vector<std::byte> bytes(byte_size(type, shape.elements()));
  encode(type, values, bytes);
  return weight(shape, type, bytes);
}

void Device::write(const Tensor& tensor, std::span<const std::byte> bytes, int64_t first_row) const {
  const Operand to = operand_on(*backend_, tensor);
  if (bytes.empty()) return;
  const int64_t row_bytes = to.strides[2];
  const int64_t rows = std::ssize(bytes) / std::max<int64_t>(row_bytes, 1);
  require(rows * row_bytes == std::ssize(bytes) && first_row >= 0 && first_row <= to.rows() - rows,
          "{} bytes from row {} are not whole rows of {}", bytes.size(), first_row, tensor);
  require(tensor.node().kind != Node::Kind::kWeight ||
              (first_row % kPieceRows == 0 && (rows % kPieceRows == 0 || first_row + rows == to.rows())),
          "the weight {} is written in multiples of {} rows, not {} from row {}", tensor, kPieceRows, rows, first_row);
  if (to.layout == Layout::kPacked) {
    backend_->pack(to, first_row, bytes);
  } else {
    backend_->upload(to.data + first_row * row_bytes, bytes);
  }
  backend_->wait();
}

std::vector<std::byte> Device::read(const Tensor& tensor) const {
  const Operand from = operand_on(*backend_, tensor);
  std::vector<std::byte> bytes(tensor.node().bytes());
  if (from.layout == Layout::kPacked) {
    backend_->unpack(from, bytes);
  } else {
    backend_->download(bytes, from.data);
  }
  backend_->wait();
  return bytes;
}

}  // namespace nybble
