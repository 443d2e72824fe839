#pragma once

#include <map>
#include <span>

#include "devices/vulkan/driver/adapter.h"

namespace nybble::vulkan {

/// Compiles each variant when it is first needed, and keeps the driver's results on disk for the next process.
class Pipelines {
 public:
  explicit Pipelines(const LogicalDevice& device);
  ~Pipelines();

  /// Compiles those that are new, in parallel.
  void prepare(std::span<const Dispatch> dispatches);
  VkPipeline operator[](const Variant& variant) const { return compiled_.at(variant).get(); }
  /// Every shader's: push constants, and no descriptors.
  VkPipelineLayout layout() const { return layout_.get(); }

 private:
  Owned<VkPipeline> compile(const Variant& variant) const;
  void save() noexcept;

  const LogicalDevice& device_;
  Owned<VkPipelineLayout> layout_;
  Owned<VkPipelineCache> cache_;
  size_t saved_bytes_ = 0;
  std::map<Variant, Owned<VkPipeline>> compiled_;
};

}  // namespace nybble::vulkan
