#pragma once

#include "devices/vulkan/driver/queue.h"

namespace nybble::vulkan {

/// The driver as the rest of the device sees it: memory, copies, and dispatches.
class Gpu {
 public:
  using Recording = Queue::Recording;

  /// `tables` are what shaders find at Common::formats.
  Gpu(Adapter adapter, std::span<const std::byte> tables);

  const Capabilities& capabilities() const { return device_.adapter.capabilities; }

  /// Null if there is no room.
  std::byte* acquire(int64_t bytes, Heap::Side side) { return heap(side).acquire(bytes); }
  void release(std::byte* memory, Heap::Side side) noexcept;
  int64_t unused_bytes() const { return device_heap_.unused_bytes(); }

  // These return before the copy is done only if the host's side is from `acquire`.
  void upload(std::byte* to, std::span<const std::byte> from);
  void download(std::span<std::byte> to, const std::byte* from);
  void copy(std::byte* to, const std::byte* from, int64_t bytes) { queue_.copy(place(to), place(from), bytes); }
  /// Zeroes a whole piece from `acquire`.
  void clear(std::byte* memory, int64_t bytes);

  Recording record(std::span<const Dispatch> dispatches) { return queue_.record(dispatches, common_); }
  void replay(const Recording& recording) { queue_.replay(recording); }
  /// Waits for all work, and gives the bad index that a shader met, if any.
  Fault finish();

 private:
  Heap& heap(Heap::Side side) { return side == Heap::Side::kHost ? host_heap_ : device_heap_; }
  std::byte* acquire_or_fail(int64_t bytes, Heap::Side side);
  Place place(const std::byte* on_device) const;
  std::span<std::byte> borrow_transit(size_t bytes);

  LogicalDevice device_;
  Heap device_heap_{device_, Heap::Side::kDevice};
  Heap host_heap_{device_, Heap::Side::kHost};
  Queue queue_{device_};  // After the heaps, so that it stops before they go.
  Fault* fault_;
  std::byte* transit_ = nullptr;  ///< Host memory for copies to pass through.
  size_t transit_used_ = 0;
  Common common_{};
};

}  // namespace nybble::vulkan
