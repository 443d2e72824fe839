#pragma once

#include <list>
#include <map>

#include "nybble/plan.h"
#include "survey.h"
#include "weights.h"

namespace nybble::ggml {

/// Runs the host's graphs on one device, and keeps the plans of the latest.
class Runner : private Storage {
 public:
  /// `name` is what the host calls the device and its buffers.
  Runner(std::string_view name, const Device& device, Weights& weights)
      : Storage(device), name_(name), weights_(weights), workspace_(make_workspace(device)) {}

  /// It may return before the device is done.
  void run(const HostGraph& graph);

 private:
  struct Entry {
    uint64_t uid;
    std::string signature;
    Plan plan;
  };

  Tensor array(const ggml_tensor& root) override;
  Tensor weight(const ggml_tensor& root) override;
  Tensor constant(const Shape& shape, const std::vector<float>& values) override;

  std::list<Entry>::iterator find_or_compile(const HostGraph& graph);
  Plan compile_plan(const HostGraph& graph, const Survey& survey);
  void drop_stale_plans();
  void require_ours(const ggml_tensor& root) const;

  std::string_view name_;
  Weights& weights_;
  std::shared_ptr<Workspace> workspace_;
  std::map<std::vector<float>, Tensor> constants_;
  std::list<Entry> plans_;  // The latest first.
  uint64_t weights_version_ = 0;
};

}  // namespace nybble::ggml
