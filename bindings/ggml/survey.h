#pragma once

#include <string>
#include <unordered_map>

#include "host.h"

namespace nybble::ggml {

/// What one pass over a graph tells: which of its values the host may look at, and whether a plan for it exists.
class Survey {
 public:
  explicit Survey(const HostGraph& graph);

  /// Whether a value that the graph computes has to be left in the host's tensor. The others may be fused away.
  bool is_kept(const ggml_tensor& root) const { return facts_.at(&root).is_kept; }
  /// Equal for two graphs only if they do the same to the same addresses.
  const std::string& signature() const { return signature_; }

 private:
  struct Facts {
    int number = 0;
    int uses = 0;
    bool is_kept = false;
  };

  Facts& visit(const ggml_tensor& tensor);
  void keep(const ggml_tensor& tensor);

  std::unordered_map<const ggml_tensor*, Facts> facts_;
  std::string signature_;
};

/// Equal for two nodes only if a device that can run one can run the other.
std::string kind_of(const ggml_tensor& node);

}  // namespace nybble::ggml
