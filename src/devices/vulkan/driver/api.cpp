#include "devices/vulkan/driver/api.h"

#include <dlfcn.h>

#include <algorithm>

#include "base/fail.h"

namespace nybble::vulkan {
namespace {

PFN_vkGetInstanceProcAddr open_loader() {
  // Homebrew's folders are not searched by default.
  for (const char* name : {"libvulkan.so.1", "libvulkan.1.dylib", "/opt/homebrew/lib/libvulkan.1.dylib",
                           "/usr/local/lib/libvulkan.1.dylib"}) {
    void* loader = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    void* entry = loader != nullptr ? dlsym(loader, "vkGetInstanceProcAddr") : nullptr;
    if (entry != nullptr) return reinterpret_cast<PFN_vkGetInstanceProcAddr>(entry);
  }
  fail("there is no Vulkan loader; install it (libvulkan1, or Homebrew's vulkan-loader) and your GPU's driver");
}

Api start_api() {
  const PFN_vkGetInstanceProcAddr find = open_loader();
  const auto offered = listed(VkExtensionProperties{},
                              reinterpret_cast<PFN_vkEnumerateInstanceExtensionProperties>(
                                  find(nullptr, "vkEnumerateInstanceExtensionProperties")),
                              nullptr);
  Api api{.has_labels = has_extension(offered, VK_EXT_DEBUG_UTILS_EXTENSION_NAME)};
  const bool has_portability = has_extension(offered, VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);
  std::vector<const char*> extensions;
  if (api.has_labels) extensions.push_back(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
  if (has_portability) extensions.push_back(VK_KHR_PORTABILITY_ENUMERATION_EXTENSION_NAME);

  const VkApplicationInfo application{
      .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .pEngineName = "Nybble", .apiVersion = VK_API_VERSION_1_3};
  const VkInstanceCreateInfo wanted{
      .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
      .flags = has_portability ? VkFlags{VK_INSTANCE_CREATE_ENUMERATE_PORTABILITY_BIT_KHR} : 0,
      .pApplicationInfo = &application,
      .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
      .ppEnabledExtensionNames = extensions.data()};
  const VkResult result =
      reinterpret_cast<PFN_vkCreateInstance>(find(nullptr, "vkCreateInstance"))(&wanted, nullptr, &api.instance);
  require(result != VK_ERROR_INCOMPATIBLE_DRIVER, "there is no Vulkan driver; install your GPU's");
  check(result, "starting");
#define NYBBLE_FIND(name) api.name = reinterpret_cast<PFN_vk##name>(find(api.instance, "vk" #name));
  NYBBLE_VULKAN_FUNCTIONS(NYBBLE_FIND)
#undef NYBBLE_FIND
  require(api.GetBufferDeviceAddress != nullptr, "the Vulkan loader is older than 1.2; update it");
  return api;
}

}  // namespace

const Api& vk() {
  static const Api kApi = start_api();
  return kApi;
}

void check(VkResult result, std::string_view action) {
  if (result >= VK_SUCCESS) return;
  switch (result) {
    case VK_ERROR_OUT_OF_HOST_MEMORY: fail("Vulkan ran out of host memory while {}", action);
    case VK_ERROR_OUT_OF_DEVICE_MEMORY: fail("Vulkan ran out of the device's memory while {}", action);
    case VK_ERROR_DEVICE_LOST: fail("the Vulkan device was lost while {}; open it again", action);
    default: fail("Vulkan failed while {}, with VkResult {}", action, static_cast<int>(result));
  }
}

bool has_extension(const std::vector<VkExtensionProperties>& extensions, std::string_view name) {
  return std::ranges::any_of(extensions, [&](const auto& extension) { return name == extension.extensionName; });
}

}  // namespace nybble::vulkan
