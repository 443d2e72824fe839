#pragma once

#include <span>
#include <string>
#include <vector>

#include "nybble/tensor.h"

namespace nybble {

/// Where a model gets its tensors, by their GGUF names. Each call throws, naming the tensor, if it is missing or has
/// another shape.
class Weights {
 public:
  virtual ~Weights() = default;

  virtual bool has(const std::string& name) const = 0;
  virtual int64_t rows_of(const std::string& name) const = 0;
  /// One stored tensor as weights of these shapes, which differ only in their rows. The stored rows are those of each
  /// weight in turn, and there are so many `rounds` of that.
  virtual std::vector<Tensor> parts(const std::string& name, const std::vector<Shape>& shapes, int64_t rounds) = 0;
  /// A small stored tensor, on the host.
  virtual std::vector<float> values(const std::string& name, const Shape& shape) = 0;
  /// Puts F32 values on the device.
  virtual Tensor constant(const Shape& shape, std::span<const float> values) = 0;
  /// Allows the tensors whose names begin so to stay unused.
  virtual void ignore(const std::string& prefix) = 0;

  /// For products and `get_rows`, in whatever format it is stored.
  Tensor weight(const std::string& name, const Shape& shape) { return parts(name, {shape}, 1)[0]; }
  /// For any operation, in F32.
  Tensor array(const std::string& name, const Shape& shape) { return constant(shape, values(name, shape)); }
};

/// The shape of the tensor that `Weights::parts` cuts up.
inline Shape stacked_shape(const std::vector<Shape>& parts) {
  int64_t rows = 0;
  for (const Shape& part : parts) rows += part[-2];
  return parts.front().with(-2, rows);
}

}  // namespace nybble
