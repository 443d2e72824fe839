#include "devices/vulkan/driver/adapter.h"

#include <algorithm>
#include <cstdlib>
#include <sstream>

#include "backend/driver.h"

namespace nybble::vulkan {
namespace {

constexpr const char* kPortabilitySubset = "VK_KHR_portability_subset";

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

struct Allowed {
  bool matrices = true;
  bool dot = true;
  bool unified = true;
};

Allowed allowed_features() {
  Allowed allowed;
  std::istringstream names(variable("NYBBLE_VULKAN_DISABLE"));
  for (std::string name; std::getline(names, name, ',');) {
    require(name == "matrices" || name == "dot" || name == "unified",
            "NYBBLE_VULKAN_DISABLE lists any of matrices, dot and unified, not '{}'", name);
    (name == "matrices" ? allowed.matrices : (name == "dot" ? allowed.dot : allowed.unified)) = false;
  }
  return allowed;
}

/// The chain of structures that serves both to ask for features and to enable them.
struct Features {
  explicit Features(const Adapter& adapter) {
    chain(base, v11);
    chain(base, v12);
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_3) chain(base, v13);
  }
  Features(const Features&) = delete;

  VkPhysicalDeviceFeatures2 base{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2};
  VkPhysicalDeviceVulkan11Features v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES};
  VkPhysicalDeviceVulkan12Features v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES};
  VkPhysicalDeviceVulkan13Features v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES};
  VkPhysicalDeviceCooperativeMatrixFeaturesKHR matrices{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR};

  std::vector<std::pair<VkBool32*, std::string_view>> required() {
    return {{&base.features.shaderInt64, "shaderInt64"},
            {&v11.storageBuffer16BitAccess, "storageBuffer16BitAccess"},
            {&v12.storageBuffer8BitAccess, "storageBuffer8BitAccess"},
            {&v12.scalarBlockLayout, "scalarBlockLayout"},
            {&v12.bufferDeviceAddress, "bufferDeviceAddress"}};
  }
  std::vector<VkBool32*> for_matrices() {
    return {&matrices.cooperativeMatrix,       &v12.shaderFloat16,       &v12.vulkanMemoryModel,
            &v12.vulkanMemoryModelDeviceScope, &v13.subgroupSizeControl, &v13.computeFullSubgroups};
  }
};

struct Properties {
  explicit Properties(const Adapter& adapter) {
    VkPhysicalDeviceProperties2 base{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
    chain(base, v11);
    chain(base, v12);
    if (adapter.properties.apiVersion >= VK_API_VERSION_1_3) chain(base, v13);
    if (has_extension(adapter.extensions, VK_NV_SHADER_SM_BUILTINS_EXTENSION_NAME)) chain(base, nvidia);
    if (has_extension(adapter.extensions, VK_AMD_SHADER_CORE_PROPERTIES_2_EXTENSION_NAME)) chain(base, amd);
    vk().GetPhysicalDeviceProperties2(adapter.handle, &base);
  }

  VkPhysicalDeviceVulkan11Properties v11{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_PROPERTIES};
  VkPhysicalDeviceVulkan12Properties v12{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES};
  VkPhysicalDeviceVulkan13Properties v13{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_PROPERTIES};
  VkPhysicalDeviceShaderSMBuiltinsPropertiesNV nvidia{
      VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_SM_BUILTINS_PROPERTIES_NV};
  VkPhysicalDeviceShaderCoreProperties2AMD amd{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_CORE_PROPERTIES_2_AMD};
};

/// The first thing that the shaders need and the adapter lacks, or nothing.
std::string_view shortfall(const Adapter& adapter, Features& features, const Properties& properties) {
  for (const auto& [offered, name] : features.required()) {
    if (*offered == VK_FALSE) return name;
  }
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;
  const Capabilities least;
  if (limits.maxPushConstantsSize < kMostArgumentBytes) return "256 bytes of push constants";
  if (adapter.capabilities.shared_bytes < least.shared_bytes) return "32 KiB of shared memory";
  if (adapter.capabilities.most_threads < least.most_threads) return "workgroups of 256 threads";
  constexpr VkFlags kOperations = VK_SUBGROUP_FEATURE_ARITHMETIC_BIT | VK_SUBGROUP_FEATURE_SHUFFLE_BIT;
  const bool has_operations = (properties.v11.subgroupSupportedOperations & kOperations) == kOperations;
  return has_operations && adapter.capabilities.subgroup_size >= 4 ? "" : "subgroup sums and shuffles";
}

int matrix_size(const Adapter& adapter, Features& features, const Properties& properties) {
  if (!std::ranges::all_of(features.for_matrices(), [](const VkBool32* offered) { return *offered; })) return 0;
  if ((properties.v13.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT) == 0) return 0;
  uint32_t size = 0;
  for (const auto& form : listed(VkCooperativeMatrixPropertiesKHR{VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR},
                                 vk().GetPhysicalDeviceCooperativeMatrixPropertiesKHR, adapter.handle)) {
    const bool is_square =
        form.MSize == form.NSize && form.MSize == form.KSize && (form.MSize == 8 || form.MSize == 16);
    const bool has_types = form.AType == VK_COMPONENT_TYPE_FLOAT16_KHR && form.BType == form.AType &&
                           form.CType == VK_COMPONENT_TYPE_FLOAT32_KHR && form.ResultType == form.CType;
    if (is_square && has_types && form.scope == VK_SCOPE_SUBGROUP_KHR) size = std::max(size, form.MSize);
  }
  return static_cast<int>(size);
}

/// Gives what the queue can do.
VkQueueFlags find_heap_and_queue(Adapter& adapter) {
  VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2};
  vk().GetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
  adapter.memory = memory.memoryProperties;
  for (uint32_t i = 0; i < adapter.memory.memoryHeapCount; ++i) {
    const auto [bytes, flags] = adapter.memory.memoryHeaps[i];
    if ((flags & VK_MEMORY_HEAP_DEVICE_LOCAL_BIT) == 0 || std::cmp_less_equal(bytes, adapter.info.memory)) continue;
    adapter.heap = i;
    adapter.info.memory = static_cast<int64_t>(bytes);
  }
  const auto families = listed(VkQueueFamilyProperties{}, vk().GetPhysicalDeviceQueueFamilyProperties, adapter.handle);
  const auto computes = [](const auto& family) { return (family.queueFlags & VK_QUEUE_COMPUTE_BIT) != 0; };
  adapter.queue_family = std::ranges::find_if(families, computes) - families.begin();
  if (adapter.queue_family < families.size()) return families[adapter.queue_family].queueFlags;
  adapter.info.problem = "it has no queue that computes";
  return 0;
}

std::vector<std::string> feature_names(const Adapter& adapter, const Properties& properties) {
  constexpr std::array kKinds = {"unknown kind", "integrated", "discrete", "virtual", "software"};
  const Capabilities& can = adapter.capabilities;
  std::vector<std::string> names = {kKinds.at(adapter.properties.deviceType),
                                    fmt::format("{} {}", properties.v12.driverName, properties.v12.driverInfo),
                                    fmt::format("subgroups of {}", can.subgroup_size),
                                    fmt::format("allocations to {} MiB", adapter.largest_allocation >> 20)};
  if (can.matrix_size > 0) names.push_back(fmt::format("{0}x{0} matrices", can.matrix_size));
  if (can.integer_dot) names.emplace_back("integer dot");
  if (adapter.is_unified) names.emplace_back("unified memory");
  if (adapter.properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) names.emplace_back(kOnlyByName);
  return names;
}

Adapter examine(VkPhysicalDevice handle, const Allowed& allowed) {
  VkPhysicalDeviceProperties2 base{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2};
  vk().GetPhysicalDeviceProperties2(handle, &base);
  Adapter adapter{
      .handle = handle,
      .info = {.description = base.properties.deviceName, .is_gpu = true},
      .properties = base.properties,
      .extensions = listed(VkExtensionProperties{}, vk().EnumerateDeviceExtensionProperties, handle, nullptr)};
  if (adapter.properties.apiVersion < VK_API_VERSION_1_2) {
    adapter.info.problem = "its driver is older than Vulkan 1.2";
    return adapter;
  }
  const VkQueueFlags queue = find_heap_and_queue(adapter);
  Features features(adapter);
  if (has_extension(adapter.extensions, VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME))
    chain(features.base, features.matrices);
  vk().GetPhysicalDeviceFeatures2(handle, &features.base);
  const Properties properties(adapter);
  const VkPhysicalDeviceLimits& limits = adapter.properties.limits;

  Capabilities& can = adapter.capabilities;
  can.is_software = adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
  can.most_threads = std::min(limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]);
  can.shared_bytes = limits.maxComputeSharedMemorySize;
  can.subgroup_size = properties.v11.subgroupSize;
  if (const uint32_t told = properties.nvidia.shaderSMCount + properties.amd.activeComputeUnitCount)
    can.processors = told;
  can.has_device_fences = !has_extension(adapter.extensions, kPortabilitySubset);
  can.matrix_size = allowed.matrices ? matrix_size(adapter, features, properties) : 0;
  // Software takes it even if it is slow, since it is there to test with.
  can.integer_dot = allowed.dot && features.v13.shaderIntegerDotProduct &&
                    (properties.v13.integerDotProduct4x8BitPackedSignedAccelerated || can.is_software);
  adapter.largest_allocation = std::min<uint64_t>(properties.v11.maxMemoryAllocationSize, adapter.info.memory);
  adapter.largest_buffer = adapter.largest_allocation;
  if (features.base.features.sparseBinding && (queue & VK_QUEUE_SPARSE_BINDING_BIT) != 0)
    adapter.largest_buffer =
        std::clamp<uint64_t>(properties.v13.maxBufferSize, adapter.largest_allocation, adapter.info.memory);
  adapter.is_unified =
      allowed.unified && (can.is_software || adapter.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU);
  adapter.info.features = feature_names(adapter, properties);
  if (const auto lacking = shortfall(adapter, features, properties); !lacking.empty())
    adapter.info.problem = fmt::format("it lacks {}", lacking);
  return adapter;
}

}  // namespace

std::filesystem::path Adapter::cache_file(std::string_view extension) const {
  std::filesystem::path folder = variable("XDG_CACHE_HOME");
  if (!folder.is_absolute()) folder = std::filesystem::path(variable("HOME")) / ".cache";
  if (!folder.is_absolute()) return {};
  std::string name =
      fmt::format("vulkan-{:x}-{:x}-{:x}-", properties.vendorID, properties.deviceID, properties.driverVersion);
  for (const uint8_t byte : properties.pipelineCacheUUID) name += fmt::format("{:02x}", byte);
  return folder / "nybble" / name.append(extension);
}

std::vector<Adapter> list_adapters() {
  const Allowed allowed = allowed_features();
  std::vector<Adapter> adapters;
  for (VkPhysicalDevice handle : listed(VkPhysicalDevice{}, vk().EnumeratePhysicalDevices, vk().instance))
    adapters.push_back(examine(handle, allowed));
  require(!adapters.empty(), "no Vulkan driver has a device");
  std::ranges::stable_sort(adapters, {}, [](const Adapter& adapter) {
    const VkPhysicalDeviceType kind = adapter.properties.deviceType;
    return std::pair(kind == VK_PHYSICAL_DEVICE_TYPE_CPU, kind != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU);
  });
  for (size_t i = 0; i < adapters.size(); ++i) adapters[i].info.name = fmt::format("vulkan:{}", i);
  return adapters;
}

LogicalDevice::LogicalDevice(Adapter opened) : adapter(std::move(opened)) {
  Features features(adapter);
  std::vector<const char*> extensions;
  for (const auto& [wanted, name] : features.required()) *wanted = VK_TRUE;
  features.base.features.sparseBinding = adapter.largest_buffer > adapter.largest_allocation;
  features.v13.shaderIntegerDotProduct = adapter.capabilities.integer_dot;
  if (adapter.capabilities.matrix_size > 0) {
    chain(features.base, features.matrices);
    for (VkBool32* wanted : features.for_matrices()) *wanted = VK_TRUE;
    extensions.push_back(VK_KHR_COOPERATIVE_MATRIX_EXTENSION_NAME);
  }
  for (const char* name : {kPortabilitySubset, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME}) {
    if (has_extension(adapter.extensions, name)) extensions.push_back(name);
  }
  const float priority = 1;
  const VkDeviceQueueCreateInfo queues{.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                       .queueFamilyIndex = adapter.queue_family,
                                       .queueCount = 1,
                                       .pQueuePriorities = &priority};
  const VkDeviceCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                                  .pNext = &features.base,
                                  .queueCreateInfoCount = 1,
                                  .pQueueCreateInfos = &queues,
                                  .enabledExtensionCount = static_cast<uint32_t>(extensions.size()),
                                  .ppEnabledExtensionNames = extensions.data()};
  check(vk().CreateDevice(adapter.handle, &wanted, nullptr, &handle), "opening the device");
  vk().GetDeviceQueue(handle, adapter.queue_family, 0, &queue);
}

LogicalDevice::~LogicalDevice() { vk().DestroyDevice(handle, nullptr); }

}  // namespace nybble::vulkan
