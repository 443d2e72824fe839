#pragma once

#include <span>
#include <unordered_map>
#include <vector>

#include "graph/node.h"

namespace nybble {

/// Whether two owners share memory. Arrays over memory that another library has laid out may.
bool overlap(const Node* a, const Node* b);

/// The tensors that some outputs depend on, in the order in which they take effect, and who uses each.
class Graph {
 public:
  explicit Graph(const std::vector<Tensor>& outputs);

  const std::vector<Tensor>& tensors() const { return tensors_; }
  size_t position(const Tensor& tensor) const { return facts(tensor).position; }
  /// A tensor that uses this one twice is listed twice.
  std::span<const Tensor> users(const Tensor& tensor) const {
    const Facts& known = facts(tensor);
    return std::span(users_).subspan(known.first_user, known.user_count);
  }
  bool is_output(const Tensor& tensor) const { return facts(tensor).is_output; }
  /// The one tensor that needs this one, which could then be fused away; otherwise nothing.
  Tensor sole_user(const Tensor& tensor) const;
  /// Whether it lies in stored memory that the graph never writes.
  bool is_constant(const Tensor& tensor) const;
  /// Whether an operation writes in place into this tensor's memory.
  bool is_overwritten(const Tensor& tensor) const { return facts_.at(tensor.node().owner).is_overwritten; }
  /// The writes in place into any memory that overlaps this tensor's owner.
  std::vector<Tensor> writes_to(const Tensor& tensor) const;

 private:
  struct Facts {
    size_t position = 0;
    size_t first_user = 0;
    size_t user_count = 0;
    bool is_output = false;
    bool is_overwritten = false;
  };

  const Facts& facts(const Tensor& tensor) const { return facts_.at(&tensor.node()); }

  std::vector<Tensor> tensors_;
  std::vector<Tensor> users_;  // Each tensor's in turn.
  std::vector<Tensor> writes_;
  std::unordered_map<const Node*, Facts> facts_;
};

}  // namespace nybble
