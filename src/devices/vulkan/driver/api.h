// Vulkan's functions, from a loader that is opened at run time, so that the module loads on a machine without one.
#pragma once

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include <string_view>
#include <vector>

namespace nybble::vulkan {

// clang-format off
#define NYBBLE_VULKAN_FUNCTIONS(X)                                                                                    \
  X(AllocateCommandBuffers) X(AllocateMemory) X(BeginCommandBuffer) X(BindBufferMemory) X(CmdBeginDebugUtilsLabelEXT) \
  X(CmdBindPipeline) X(CmdCopyBuffer) X(CmdDispatch) X(CmdEndDebugUtilsLabelEXT) X(CmdFillBuffer)                     \
  X(CmdPipelineBarrier) X(CmdPushConstants) X(CreateBuffer) X(CreateCommandPool) X(CreateComputePipelines)            \
  X(CreateDevice) X(CreateFence) X(CreatePipelineCache) X(CreatePipelineLayout) X(CreateShaderModule)                 \
  X(DestroyBuffer) X(DestroyCommandPool) X(DestroyDevice) X(DestroyFence) X(DestroyPipeline) X(DestroyPipelineCache)  \
  X(DestroyPipelineLayout) X(DestroyShaderModule) X(DeviceWaitIdle) X(EndCommandBuffer)                               \
  X(EnumerateDeviceExtensionProperties) X(EnumeratePhysicalDevices) X(FreeMemory) X(GetBufferDeviceAddress)           \
  X(GetBufferMemoryRequirements) X(GetDeviceQueue) X(GetFenceStatus)                                                  \
  X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(GetPhysicalDeviceFeatures2)                                    \
  X(GetPhysicalDeviceMemoryProperties2) X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceQueueFamilyProperties)     \
  X(GetPipelineCacheData) X(MapMemory) X(QueueBindSparse) X(QueueSubmit) X(QueueWaitIdle) X(ResetFences)             \
  X(WaitForFences)
// clang-format on

struct Api {
  VkInstance instance = nullptr;
  bool has_labels = false;
#define NYBBLE_DECLARE(name) PFN_vk##name name = nullptr;
  NYBBLE_VULKAN_FUNCTIONS(NYBBLE_DECLARE)  // NOLINT(readability-identifier-naming): they keep Vulkan's names.
#undef NYBBLE_DECLARE
};

/// The process's one instance, which lasts as long as the module. Throws if there is no loader or no driver.
const Api& vk();

/// Throws unless the result is a success. `action` completes "failed while".
void check(VkResult result, std::string_view action);

/// The list from a function that is called once for the count and once for the items.
template <class Item, class Function, class... Arguments>
std::vector<Item> listed(const Item& blank, Function function, Arguments... arguments) {
  uint32_t count = 0;
  function(arguments..., &count, nullptr);
  std::vector<Item> items(count, blank);
  function(arguments..., &count, items.data());
  items.resize(count);
  return items;
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name);

/// Puts `link` into the chain of structures that starts at `head`.
template <class Head, class Link>
void chain(Head& head, Link& link) {
  link.pNext = const_cast<void*>(head.pNext);
  head.pNext = &link;
}

}  // namespace nybble::vulkan
