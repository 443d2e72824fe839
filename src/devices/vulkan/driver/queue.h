#pragma once

#include "devices/vulkan/driver/heap.h"
#include "devices/vulkan/driver/pipelines.h"
#include "devices/vulkan/shaders/jobs.h"

namespace nybble::vulkan {

/// Carries out copies and dispatches in the order in which they are asked for. Short work is gathered into one
/// submission, which may not start before `finish`.
class Queue {
 public:
  using Commands = std::shared_ptr<VkCommandBuffer_T>;
  /// Dispatches, ready to run any number of times. Each part is short enough for a driver's watchdog.
  using Recording = std::vector<Commands>;

  explicit Queue(const LogicalDevice& device);
  ~Queue();

  Recording record(std::span<const Dispatch> dispatches, Common common);
  void replay(const Recording& recording);
  void copy(Place to, Place from, int64_t bytes);
  /// Takes whole words.
  void clear(Place place, int64_t bytes);

  bool is_idle() const { return in_flight_.empty(); }
  /// Waits until all is done, and the host can see it.
  void finish();

 private:
  Commands begin(VkCommandBufferUsageFlags usage);
  void write(VkCommandBuffer commands, const Dispatch& dispatch, Common common) const;
  VkCommandBuffer next_transfer();
  void end_transfers();
  void submit(VkFence fence);

  const LogicalDevice& device_;
  Pipelines pipelines_;
  Owned<VkCommandPool> pool_;
  Owned<VkFence> fence_;
  std::vector<VkCommandBuffer> spare_;
  std::vector<Commands> in_flight_;
  std::vector<VkCommandBuffer> unsent_;
  VkCommandBuffer transfers_ = nullptr;  ///< The last of those, while it is being written.
};

}  // namespace nybble::vulkan
