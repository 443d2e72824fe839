#include "devices/vulkan/driver/queue.h"

#include <algorithm>
#include <cstring>
#include <thread>
#include <utility>

#include "base/arithmetic.h"
#include "base/stopwatch.h"

namespace nybble::vulkan {
namespace {

// What an integrated GPU does in a quarter of a second. Windows resets a device after two seconds.
constexpr int64_t kSubmissionWork = int64_t{8} << 30;
// What every device takes in one dispatch.
constexpr int64_t kMostGroups = 65535;
// Waking from a driver's wait takes a good part of a small model's step, so short waits poll.
constexpr double kPollingSeconds = 0.02;

constexpr VkFlags kWorkStages = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT;
constexpr VkFlags kWrites = VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT;

void barrier_between_dispatches(VkCommandBuffer commands) {
  const VkMemoryBarrier memory{VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, VK_ACCESS_SHADER_WRITE_BIT,
                               VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT};
  vk().CmdPipelineBarrier(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, 0, 1,
                          &memory, 0, nullptr, 0, nullptr);
}

/// Every command buffer ends with one, so the next needs none at its start.
void barrier_before_anything(VkCommandBuffer commands) {
  const VkMemoryBarrier memory{
      VK_STRUCTURE_TYPE_MEMORY_BARRIER, nullptr, kWrites,
      kWrites | VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_HOST_READ_BIT};
  vk().CmdPipelineBarrier(commands, kWorkStages, kWorkStages | VK_PIPELINE_STAGE_HOST_BIT, 0, 1, &memory, 0, nullptr, 0,
                          nullptr);
}

void end(VkCommandBuffer commands) {
  barrier_before_anything(commands);
  check(vk().EndCommandBuffer(commands), "recording commands");
}

}  // namespace

Queue::Queue(const LogicalDevice& device)
    : device_(device),
      pipelines_(device),
      pool_(created(
          device.handle, vk().CreateCommandPool, vk().DestroyCommandPool,
          VkCommandPoolCreateInfo{VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, nullptr,
                                  VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT, device.adapter.queue_family})),
      fence_(created(device.handle, vk().CreateFence, vk().DestroyFence,
                     VkFenceCreateInfo{VK_STRUCTURE_TYPE_FENCE_CREATE_INFO})) {}

Queue::~Queue() { vk().DeviceWaitIdle(device_.handle); }

Queue::Recording Queue::record(std::span<const Dispatch> dispatches, Common common) {
  pipelines_.prepare(dispatches);
  Recording parts;
  int64_t work = 0;
  for (const Dispatch& dispatch : dispatches) {
    if (parts.empty() || work + dispatch.work > kSubmissionWork) {
      if (!parts.empty()) end(parts.back().get());
      parts.push_back(begin(VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT));
      work = 0;
    } else if (dispatch.waits) {
      barrier_between_dispatches(parts.back().get());
    }
    write(parts.back().get(), dispatch, common);
    work += dispatch.work;
  }
  if (!parts.empty()) end(parts.back().get());
  return parts;
}

void Queue::write(VkCommandBuffer commands, const Dispatch& dispatch, Common common) const {
  const VkDebugUtilsLabelEXT label{VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, nullptr, dispatch.label.c_str()};
  if (vk().has_labels) vk().CmdBeginDebugUtilsLabelEXT(commands, &label);
  vk().CmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipelines_[dispatch.variant]);
  std::array<std::byte, kMostArgumentBytes> arguments{};
  std::ranges::copy(dispatch.job, arguments.begin() + sizeof common);
  for (int64_t first = 0; first < dispatch.groups; first += kMostGroups) {
    common.first_group = first;
    std::memcpy(arguments.data(), &common, sizeof common);
    vk().CmdPushConstants(commands, pipelines_.layout(), VK_SHADER_STAGE_COMPUTE_BIT, 0,
                          sizeof common + dispatch.job.size(), arguments.data());
    vk().CmdDispatch(commands, std::min(kMostGroups, dispatch.groups - first), 1, 1);
  }
  if (vk().has_labels) vk().CmdEndDebugUtilsLabelEXT(commands);
}

void Queue::replay(const Recording& recording) {
  const bool follows_part = unsent_.size() > (transfers_ != nullptr ? 1 : 0);
  end_transfers();
  for (const Commands& part : recording) {
    // Only transfers go with a part.
    if (&part != recording.data() || follows_part) submit(nullptr);
    in_flight_.push_back(part);
    unsent_.push_back(part.get());
  }
}

void Queue::copy(Place to, Place from, int64_t bytes) {
  const VkBufferCopy region{static_cast<VkDeviceSize>(from.offset), static_cast<VkDeviceSize>(to.offset),
                            static_cast<VkDeviceSize>(bytes)};
  vk().CmdCopyBuffer(next_transfer(), from.slab->buffer.get(), to.slab->buffer.get(), 1, &region);
}

void Queue::clear(Place place, int64_t bytes) {
  vk().CmdFillBuffer(next_transfer(), place.slab->buffer.get(), place.offset, bytes, 0);
}

void Queue::finish() {
  if (is_idle()) return;
  VkFence fence = fence_.get();
  end_transfers();
  submit(fence);
  const Stopwatch waited;
  // Software needs the core.
  while (!device_.adapter.capabilities.is_software && waited.seconds() < kPollingSeconds &&
         vk().GetFenceStatus(device_.handle, fence) == VK_NOT_READY)
    std::this_thread::yield();
  check(vk().WaitForFences(device_.handle, 1, &fence, VK_TRUE, UINT64_MAX), "running");
  check(vk().ResetFences(device_.handle, 1, &fence), "running");
  in_flight_.clear();
}

Queue::Commands Queue::begin(VkCommandBufferUsageFlags usage) {
  VkCommandBuffer buffer = nullptr;
  if (spare_.empty()) {
    const VkCommandBufferAllocateInfo wanted{VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, nullptr, pool_.get(),
                                             VK_COMMAND_BUFFER_LEVEL_PRIMARY, 1};
    check(vk().AllocateCommandBuffers(device_.handle, &wanted, &buffer), "recording commands");
  } else {
    buffer = spare_.back();
    spare_.pop_back();
  }
  const VkCommandBufferBeginInfo start{VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, nullptr, usage};
  check(vk().BeginCommandBuffer(buffer, &start), "recording commands");
  return {buffer, [this](VkCommandBuffer unused) { spare_.push_back(unused); }};
}

VkCommandBuffer Queue::next_transfer() {
  if (transfers_ != nullptr) {
    barrier_before_anything(transfers_);
  } else {
    transfers_ = in_flight_.emplace_back(begin(VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT)).get();
    unsent_.push_back(transfers_);
  }
  return transfers_;
}

void Queue::end_transfers() {
  if (transfers_ != nullptr) end(std::exchange(transfers_, nullptr));
}

void Queue::submit(VkFence fence) {
  const std::vector<VkCommandBuffer> buffers = std::exchange(unsent_, {});
  const VkSubmitInfo work{.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
                          .commandBufferCount = static_cast<uint32_t>(buffers.size()),
                          .pCommandBuffers = buffers.data()};
  check(vk().QueueSubmit(device_.queue, 1, &work, fence), "starting work");
}

}  // namespace nybble::vulkan
