#pragma once

#include <map>

#include "devices/vulkan/driver/adapter.h"

namespace nybble::vulkan {

/// A buffer and its memory, which is one allocation unless it is too large for that.
struct Slab {
  std::vector<Owned<VkDeviceMemory>> memory;
  Owned<VkBuffer> buffer;
  uint64_t address = 0;         ///< For shaders.
  std::byte* mapped = nullptr;  ///< For the host, if it can reach it.
};

/// A byte of a slab.
struct Place {
  const Slab* slab = nullptr;
  int64_t offset = 0;

  uint64_t address() const { return slab->address + offset; }
  std::byte* mapped() const { return slab->mapped != nullptr ? slab->mapped + offset : nullptr; }
};

/// Memory of one kind. The device's is known by the address that shaders use, and the host's by the host's. Small
/// pieces share slabs, since drivers allow few allocations and make them slowly.
class Heap {
 public:
  enum class Side : uint8_t { kDevice, kHost };

  Heap(const LogicalDevice& device, Side side) : device_(device), side_(side) {}

  /// Null if there is no room.
  std::byte* acquire(int64_t bytes);
  /// The device must be done with it.
  void release(const std::byte* start) noexcept { pieces_.erase(start); }
  /// It has no slab unless the byte is of this heap.
  Place find(const std::byte* byte) const;
  int64_t unused_bytes() const;

 private:
  struct Piece {
    std::shared_ptr<Slab> slab;
    int64_t offset;
    int64_t bytes;
  };

  std::shared_ptr<Slab> make_slab(int64_t bytes) const;
  uint32_t best_type(uint32_t allowed) const;
  bool add_memory(Slab& slab, VkDeviceSize bytes, uint32_t type) const;
  bool bind_in_parts(Slab& slab, const VkMemoryRequirements& needs, uint32_t type) const;

  const LogicalDevice& device_;
  Side side_;
  std::map<const std::byte*, Piece> pieces_;
  std::shared_ptr<Slab> shared_;
  int64_t shared_used_ = 0;
};

}  // namespace nybble::vulkan
