#pragma once

#include <map>
#include <set>

#include "engine/checkpoint/checkpoint.h"
#include "models/weights.h"
#include "nybble/device.h"

namespace nybble {

/// Gives a model a checkpoint's tensors on a device. Matrices stay empty until `fill`, so that a wrong file is refused
/// before its bulk is read.
class WeightLoader : public Weights {
 public:
  WeightLoader(const Checkpoint& checkpoint, Device device);

  bool has(const std::string& name) const override { return by_name_.contains(name); }
  int64_t rows_of(const std::string& name) const override;
  std::vector<Tensor> parts(const std::string& name, const std::vector<Shape>& shapes, int64_t rounds) override;
  std::vector<float> values(const std::string& name, const Shape& shape) override;
  Tensor constant(const Shape& shape, std::span<const float> values) override;
  void ignore(const std::string& prefix) override;

  /// Streams the matrices in. Throws first if the model left a tensor unused, since it would then compute wrongly.
  void fill(int threads, const Progress& progress) const;

 private:
  struct Pending {
    CheckpointTensor source;
    Tensor weight;
  };

  const CheckpointTensor& find(const std::string& name) const;
  const CheckpointTensor& use(const std::string& name, const Shape& shape);

  const Checkpoint& checkpoint_;
  Device device_;
  std::map<std::string_view, const CheckpointTensor*> by_name_;
  std::set<std::string_view> unused_;
  std::vector<Pending> pending_;
};

}  // namespace nybble
