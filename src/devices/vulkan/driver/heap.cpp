#include "devices/vulkan/driver/heap.h"

#include <algorithm>
#include <bit>
#include <optional>
#include <utility>

#include "backend/host_memory.h"
#include "base/arithmetic.h"
#include "base/fail.h"
#include "graph/memory.h"

namespace nybble::vulkan {
namespace {

constexpr int64_t kSharedSlabBytes = 8 << 20;
constexpr int64_t kMostSharedBytes = 1 << 20;
constexpr VkFlags kUsage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                           VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
constexpr VkFlags kMappable = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;

/// A driver need not align a buffer's address as tensors are.
int64_t first_aligned(const Slab& slab) { return round_up(slab.address, Memory::kAlignment) - slab.address; }

}  // namespace

std::byte* Heap::acquire(int64_t bytes) {
  Piece piece{.bytes = round_up(bytes, Memory::kAlignment)};
  if (bytes > kMostSharedBytes) {
    piece.slab = make_slab(piece.bytes + Memory::kAlignment);
    if (!piece.slab) return nullptr;
    piece.offset = first_aligned(*piece.slab);
  } else {
    if (!shared_ || (shared_.use_count() > 1 && shared_used_ + piece.bytes > kSharedSlabBytes))
      shared_ = make_slab(kSharedSlabBytes);
    if (!shared_) return nullptr;
    if (shared_.use_count() == 1) shared_used_ = first_aligned(*shared_);
    piece.slab = shared_;
    piece.offset = std::exchange(shared_used_, shared_used_ + piece.bytes);
  }
  const Place place{piece.slab.get(), piece.offset};
  std::byte* start = side_ == Side::kHost ? place.mapped() : reinterpret_cast<std::byte*>(place.address());
  pieces_.emplace(start, std::move(piece));
  return start;
}

Place Heap::find(const std::byte* byte) const {
  const auto after = pieces_.upper_bound(byte);
  if (after == pieces_.begin()) return {};
  const auto& [start, piece] = *std::prev(after);
  return byte - start < piece.bytes ? Place{piece.slab.get(), piece.offset + (byte - start)} : Place{};
}

int64_t Heap::unused_bytes() const {
  const Adapter& adapter = device_.adapter;
  int64_t unused = adapter.info.memory;
  if (has_extension(adapter.extensions, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME)) {
    VkPhysicalDeviceMemoryBudgetPropertiesEXT budget{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
    VkPhysicalDeviceMemoryProperties2 memory{VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, &budget};
    vk().GetPhysicalDeviceMemoryProperties2(adapter.handle, &memory);
    unused = static_cast<int64_t>(budget.heapBudget[adapter.heap] - budget.heapUsage[adapter.heap]);
  } else {
    for (const auto& [start, piece] : pieces_) unused -= piece.bytes;
  }
  return std::max<int64_t>(adapter.capabilities.is_software ? std::min(unused, available_host_memory()) : unused, 0);
}

uint32_t Heap::best_type(uint32_t allowed) const {
  const Adapter& adapter = device_.adapter;
  VkFlags wished = adapter.is_unified ? kMappable : 0;
  if (side_ == Side::kHost) wished = VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
  std::optional<uint32_t> first;
  for (uint32_t i = 0; i < adapter.memory.memoryTypeCount; ++i) {
    const auto [flags, heap] = adapter.memory.memoryTypes[i];
    const bool fits = side_ == Side::kHost ? (flags & kMappable) == kMappable : heap == adapter.heap;
    if (!fits || (allowed >> i & 1) == 0) continue;
    if ((flags & wished) == wished) return i;
    first = first.value_or(i);
  }
  require(first.has_value(), "{} has no kind of memory that suits a buffer", adapter.info.name);
  return *first;
}

/// False if there is no room.
bool Heap::add_memory(Slab& slab, VkDeviceSize bytes, uint32_t type) const {
  const VkMemoryAllocateFlagsInfo addressed{.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO,
                                            .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
  const VkMemoryAllocateInfo wanted{VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &addressed, bytes, type};
  VkDeviceMemory memory = nullptr;
  const VkResult result = vk().AllocateMemory(device_.handle, &wanted, nullptr, &memory);
  if (result == VK_ERROR_OUT_OF_DEVICE_MEMORY || result == VK_ERROR_OUT_OF_HOST_MEMORY) return false;
  check(result, "allocating memory");
  slab.memory.emplace_back(memory, Destroyer<VkDeviceMemory>{device_.handle, vk().FreeMemory});
  return true;
}

bool Heap::bind_in_parts(Slab& slab, const VkMemoryRequirements& needs, uint32_t type) const {
  const VkDeviceSize most = std::bit_floor<VkDeviceSize>(device_.adapter.largest_allocation / 2);
  std::vector<VkSparseMemoryBind> parts;
  for (VkDeviceSize done = 0; done < needs.size; done += most) {
    const VkDeviceSize bytes = std::min(most, needs.size - done);
    if (!add_memory(slab, bytes, type)) return false;
    parts.push_back({done, bytes, slab.memory.back().get()});
  }
  const VkSparseBufferMemoryBindInfo buffer{slab.buffer.get(), static_cast<uint32_t>(parts.size()), parts.data()};
  const VkBindSparseInfo wanted{
      .sType = VK_STRUCTURE_TYPE_BIND_SPARSE_INFO, .bufferBindCount = 1, .pBufferBinds = &buffer};
  check(vk().QueueBindSparse(device_.queue, 1, &wanted, nullptr), "allocating memory");
  check(vk().QueueWaitIdle(device_.queue), "allocating memory");
  return true;
}

std::shared_ptr<Slab> Heap::make_slab(int64_t bytes) const {
  const Adapter& adapter = device_.adapter;
  // Some drivers would spill into the host's memory, and be very slow, or leave the host with none.
  if (side_ == Side::kDevice && bytes > unused_bytes()) return nullptr;
  const int64_t most = side_ == Side::kDevice ? adapter.largest_buffer : adapter.largest_allocation;
  require(bytes <= most, "{} cannot allocate {} MiB in one piece, but at most {} MiB; use a smaller context or step",
          adapter.info.name, ceil_div(bytes, 1 << 20), most >> 20);
  const bool is_in_parts = bytes > adapter.largest_allocation;
  auto slab = std::make_shared<Slab>();
  slab->buffer = created(device_.handle, vk().CreateBuffer, vk().DestroyBuffer,
                         VkBufferCreateInfo{.sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
                                            .flags = is_in_parts ? VkFlags{VK_BUFFER_CREATE_SPARSE_BINDING_BIT} : 0,
                                            .size = static_cast<VkDeviceSize>(bytes),
                                            .usage = kUsage});
  VkMemoryRequirements needs{};
  vk().GetBufferMemoryRequirements(device_.handle, slab->buffer.get(), &needs);
  const uint32_t type = best_type(needs.memoryTypeBits);
  if (!(is_in_parts ? bind_in_parts(*slab, needs, type) : add_memory(*slab, needs.size, type))) return nullptr;
  if (!is_in_parts) {
    VkDeviceMemory memory = slab->memory[0].get();
    check(vk().BindBufferMemory(device_.handle, slab->buffer.get(), memory, 0), "allocating memory");
    const bool is_mappable = (adapter.memory.memoryTypes[type].propertyFlags & kMappable) == kMappable;
    if (side_ == Side::kHost || (adapter.is_unified && is_mappable)) {
      check(vk().MapMemory(device_.handle, memory, 0, VK_WHOLE_SIZE, 0, reinterpret_cast<void**>(&slab->mapped)),
            "mapping memory");
    }
  }
  const VkBufferDeviceAddressInfo buffer{VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, nullptr, slab->buffer.get()};
  slab->address = vk().GetBufferDeviceAddress(device_.handle, &buffer);
  return slab;
}

}  // namespace nybble::vulkan
