#include "devices/vulkan/driver/pipelines.h"

#include <algorithm>

#include "base/fail.h"
#include "base/thread_pool.h"
#include "devices/vulkan/driver/cache_file.h"
#include "devices/vulkan/driver/shaders.h"

namespace nybble::vulkan {
namespace {

constexpr std::string_view kPipelinesExtension = ".pipelines";
// So many new pipelines are saved at once, since some programs never close their device.
constexpr size_t kWorthSaving = 4;

}  // namespace

Pipelines::Pipelines(const LogicalDevice& device) : device_(device) {
  const VkPushConstantRange arguments{VK_SHADER_STAGE_COMPUTE_BIT, 0, kMostArgumentBytes};
  layout_ = created(device.handle, vk().CreatePipelineLayout, vk().DestroyPipelineLayout,
                    VkPipelineLayoutCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                               .pushConstantRangeCount = 1,
                                               .pPushConstantRanges = &arguments});
  // What other shaders left would only pile up.
  const std::string file = read_cache_file(device.adapter.cache_file(kPipelinesExtension)).value_or("");
  const std::string_view saved =
      file.starts_with(shaders_digest()) ? std::string_view(file).substr(shaders_digest().size()) : "";
  saved_bytes_ = saved.size();
  cache_ = created(device.handle, vk().CreatePipelineCache, vk().DestroyPipelineCache,
                   VkPipelineCacheCreateInfo{.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO,
                                             .initialDataSize = saved.size(),
                                             .pInitialData = saved.data()});
}

Pipelines::~Pipelines() { save(); }

void Pipelines::save() noexcept {
  size_t bytes = 0;
  if (vk().GetPipelineCacheData(device_.handle, cache_.get(), &bytes, nullptr) != VK_SUCCESS || bytes <= saved_bytes_)
    return;
  std::string data(bytes, '\0');
  if (vk().GetPipelineCacheData(device_.handle, cache_.get(), &bytes, data.data()) != VK_SUCCESS) return;
  saved_bytes_ = bytes;
  write_cache_file(device_.adapter.cache_file(kPipelinesExtension),
                   std::string(shaders_digest()).append(data, 0, bytes));
}

void Pipelines::prepare(std::span<const Dispatch> dispatches) {
  std::vector<std::pair<const Variant, Owned<VkPipeline>>*> missing;
  for (const Dispatch& dispatch : dispatches) {
    auto* entry = &*compiled_.try_emplace(dispatch.variant).first;
    if (!entry->second && std::ranges::find(missing, entry) == missing.end()) missing.push_back(entry);
  }
  if (missing.empty()) return;
  ThreadPool(std::min<int>(available_cores(), std::ssize(missing))).for_each(std::ssize(missing), [&](int64_t i, int) {
    missing[i]->second = compile(missing[i]->first);
  });
  if (missing.size() >= kWorthSaving) save();
}

Owned<VkPipeline> Pipelines::compile(const Variant& variant) const {
  const std::span code = shader_code(variant.shader);
  const auto module = created(
      device_.handle, vk().CreateShaderModule, vk().DestroyShaderModule,
      VkShaderModuleCreateInfo{
          .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, .codeSize = code.size_bytes(), .pCode = code.data()});
  const std::span constants(variant.constants);
  std::vector<VkSpecializationMapEntry> entries(constants.size());
  for (uint32_t id = 0; id < entries.size(); ++id)
    entries[id] = {id, id * uint32_t{sizeof(uint32_t)}, sizeof(uint32_t)};
  const VkSpecializationInfo specialization{static_cast<uint32_t>(entries.size()), entries.data(),
                                            constants.size_bytes(), constants.data()};
  VkComputePipelineCreateInfo wanted{.sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
                                     .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                                               .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                                               .module = module.get(),
                                               .pName = "main",
                                               .pSpecializationInfo = &specialization},
                                     .layout = layout()};
  VkPipelineShaderStageRequiredSubgroupSizeCreateInfo subgroups{
      .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO,
      .requiredSubgroupSize = static_cast<uint32_t>(variant.subgroup_size)};
  if (variant.subgroup_size != 0) {
    chain(wanted.stage, subgroups);
    wanted.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT;
  }
  VkPipeline pipeline = nullptr;
  check(vk().CreateComputePipelines(device_.handle, cache_.get(), 1, &wanted, nullptr, &pipeline),
        fmt::format("compiling the shader {}", variant.shader));
  return {pipeline, {device_.handle, vk().DestroyPipeline}};
}

}  // namespace nybble::vulkan
