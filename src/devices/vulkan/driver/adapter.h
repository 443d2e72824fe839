#pragma once

#include <filesystem>

#include "devices/vulkan/dispatch.h"
#include "devices/vulkan/driver/api.h"
#include "nybble/device.h"

namespace nybble::vulkan {

/// A physical device, and what it offers that NYBBLE_VULKAN_DISABLE does not turn off.
struct Adapter {
  VkPhysicalDevice handle = nullptr;
  DeviceInfo info;
  Capabilities capabilities;
  VkPhysicalDeviceProperties properties{};
  VkPhysicalDeviceMemoryProperties memory{};
  std::vector<VkExtensionProperties> extensions;
  uint32_t queue_family = 0;
  uint32_t heap = 0;  ///< The largest that is the device's own.
  int64_t largest_allocation = 0;
  int64_t largest_buffer = 0;  ///< More than that, if a buffer can span several allocations.
  bool is_unified = false;     ///< Whether its memory is the host's.

  /// Where to remember something about this device with this driver. Empty if the user has no folder for caches.
  std::filesystem::path cache_file(std::string_view extension) const;
};

/// Discrete GPUs come first, and software last.
std::vector<Adapter> list_adapters();

/// The adapter, opened with the features that its capabilities name.
class LogicalDevice {
 public:
  explicit LogicalDevice(Adapter opened);
  ~LogicalDevice();
  LogicalDevice(const LogicalDevice&) = delete;
  LogicalDevice& operator=(const LogicalDevice&) = delete;

  const Adapter adapter;
  VkDevice handle = nullptr;
  VkQueue queue = nullptr;
};

/// Destroys one of a device's objects.
template <class Handle>
struct Destroyer {
  VkDevice device = nullptr;
  void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*) = nullptr;

  void operator()(Handle handle) const { destroy(device, handle, nullptr); }
};

template <class Handle>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Handle>>;

template <class Handle, class Create, class Wanted>
Owned<Handle> created(VkDevice device, Create create, void (*destroy)(VkDevice, Handle, const VkAllocationCallbacks*),
                      const Wanted& wanted) {
  Handle handle = nullptr;
  check(create(device, &wanted, nullptr, &handle), "making an object");
  return {handle, {device, destroy}};
}

}  // namespace nybble::vulkan
