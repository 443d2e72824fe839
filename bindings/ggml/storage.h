#pragma once

#include <optional>

#include "backend/backend.h"
#include "host.h"

namespace nybble::ggml {

/// The shape of a tensor as a weight: a matrix, or a stack of them.
Shape weight_shape(const ggml_tensor& tensor);

/// The room that a tensor needs to be repacked where it lies, or nothing if it never will be.
std::optional<int64_t> packed_room(const Backend& backend, const ggml_tensor& tensor);

/// Gives a translation the tensors that are in memory before its graph runs. This one only describes them, which is
/// enough to ask whether a device can run the graph.
class Storage {
 public:
  explicit Storage(const Device& device) : device_(device) {}
  virtual ~Storage() = default;

  /// A root as the host lays it out. If it is not contiguous, its memory as one row.
  virtual Tensor array(const ggml_tensor& root);
  /// A root in the device's layout and in `weight_shape`, or nothing if it stays as it is.
  virtual Tensor weight(const ggml_tensor& root);
  /// Numbers that the translation has worked out.
  virtual Tensor constant(const Shape& shape, const std::vector<float>& values);

 protected:
  const Device& device() const { return device_; }

 private:
  const Device& device_;
};

/// A tensor over memory that it does not own.
Tensor borrowed(const Device& device, std::byte* address, Type type, const Shape& shape, Layout layout = Layout::kFile);

}  // namespace nybble::ggml
