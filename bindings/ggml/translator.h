#pragma once

#include <unordered_map>
#include <vector>

#include "nybble/operations/attention.h"
#include "storage.h"

namespace nybble::ggml {

/// Turns the host's nodes into our graph, one at a time and in order. The host names memory, which nodes overwrite; we
/// name values, which the compiler may fuse away. So a node's result reaches the host's memory only if it is stored.
class Translator {
 public:
  explicit Translator(Storage& storage) : storage_(storage) {}

  /// Throws if there is no rule for the node, or if the rule does not cover it.
  void add(const ggml_tensor& node);
  /// Leaves a root's value, if this graph has computed one, in the host's tensor.
  void store(const ggml_tensor& root);
  /// The writes to the host's memory, which are the graph's outputs.
  const std::vector<Tensor>& effects() const { return effects_; }

  // For rules.

  /// What the tensor holds now. Leading axes of size one may be missing.
  Tensor read(const ggml_tensor& tensor);
  /// The same for a product or a gather: repacked, if it is a weight of this rank.
  Tensor read_weight(const ggml_tensor& tensor, int rank);
  Storage& storage() const { return storage_; }
  /// Where the angles for a RoPE node are kept, so that all the layers share them. It starts empty.
  Rotation& rotation_for(const ggml_tensor& node);

 private:
  struct Root {
    Tensor whole;
    /// Fusions go by identity, so a view is made once.
    std::unordered_map<const ggml_tensor*, Tensor> views;

    bool is_value() const { return whole && !whole.node().owner->is_stored(); }
  };

  void write(const ggml_tensor& node, const Tensor& result);

  Storage& storage_;
  std::unordered_map<const ggml_tensor*, Root> roots_;
  std::vector<std::pair<const ggml_tensor*, Rotation>> rotations_;
  std::vector<Tensor> effects_;
};

}  // namespace nybble::ggml
