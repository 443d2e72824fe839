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
  /// One stored matrix as several weights, each with the next so many of its rows.
  virtual std::vector<Tensor> matrices(const std::string& name, std::span<const int64_t> rows, int64_t columns) = 0;
  /// One weight, such as a matrix for each expert.
  virtual Tensor weight(const std::string& name, const Shape& shape) = 0;
  /// A small stored tensor, on the host.
  virtual std::vector<float> values(const std::string& name, const Shape& shape) = 0;
  /// Puts a vector on the device.
  virtual Tensor constant(std::span<const float> values) = 0;

  Tensor matrix(const std::string& name, int64_t rows, int64_t columns) {
    return matrices(name, std::span(&rows, 1), columns)[0];
  }
  Tensor vector(const std::string& name, int64_t size) { return constant(values(name, {size})); }
};

}  // namespace nybble
