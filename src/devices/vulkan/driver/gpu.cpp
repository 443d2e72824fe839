#include "devices/vulkan/driver/gpu.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "base/fail.h"

namespace nybble::vulkan {
namespace {

constexpr size_t kTransitBytes = 16 << 20;

}  // namespace

Gpu::Gpu(Adapter adapter, std::span<const std::byte> tables) : device_(std::move(adapter)) {
  std::byte* fault = acquire_or_fail(sizeof(Fault), Heap::Side::kHost);
  fault_ = new (fault) Fault{};
  std::byte* formats = acquire_or_fail(std::ssize(tables), Heap::Side::kDevice);
  common_ = {.fault = host_heap_.find(fault).address(), .formats = place(formats).address()};
  upload(formats, tables);
}

void Gpu::release(std::byte* memory, Heap::Side side) noexcept {
  try {
    queue_.finish();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the next wait meets the same failure, and can report it.
  }
  heap(side).release(memory);
}

void Gpu::upload(std::byte* to, std::span<const std::byte> from) {
  if (from.empty()) return;
  if (std::byte* mapped = place(to).mapped(); mapped != nullptr && queue_.is_idle()) {
    std::ranges::copy(from, mapped);
  } else if (const Place source = host_heap_.find(from.data()); source.slab != nullptr) {
    queue_.copy(place(to), source, std::ssize(from));
  } else {
    for (size_t done = 0; done < from.size();) {
      const std::span transit = borrow_transit(from.size() - done);
      std::copy_n(&from[done], transit.size(), transit.data());
      queue_.copy(place(to + done), host_heap_.find(transit.data()), std::ssize(transit));
      done += transit.size();
    }
  }
}

void Gpu::download(std::span<std::byte> to, const std::byte* from) {
  if (to.empty()) return;
  if (const Place target = host_heap_.find(to.data()); target.slab != nullptr)
    return queue_.copy(target, place(from), std::ssize(to));
  // Even unified memory goes this way, since the host may read it without a cache, which is very slow.
  for (size_t done = 0; done < to.size();) {
    const std::span transit = borrow_transit(to.size() - done);
    queue_.copy(host_heap_.find(transit.data()), place(from + done), std::ssize(transit));
    queue_.finish();
    std::ranges::copy(transit, &to[done]);
    done += transit.size();
  }
}

void Gpu::clear(std::byte* memory, int64_t bytes) { queue_.clear(place(memory), round_up(bytes, sizeof(uint32_t))); }

Fault Gpu::finish() {
  queue_.finish();
  return std::exchange(*fault_, {});
}

std::byte* Gpu::acquire_or_fail(int64_t bytes, Heap::Side side) {
  std::byte* memory = acquire(bytes, side);
  require(memory != nullptr, "{} is out of memory", device_.adapter.info.name);
  return memory;
}

Place Gpu::place(const std::byte* on_device) const {
  const Place found = device_heap_.find(on_device);
  require(found.slab != nullptr, "that memory does not belong to {}", device_.adapter.info.name);
  return found;
}

/// So many bytes or fewer, which no earlier copy still needs.
std::span<std::byte> Gpu::borrow_transit(size_t bytes) {
  if (transit_ == nullptr) transit_ = acquire_or_fail(kTransitBytes, Heap::Side::kHost);
  bytes = std::min(bytes, kTransitBytes);
  if (transit_used_ + bytes > kTransitBytes) queue_.finish();
  if (queue_.is_idle()) transit_used_ = 0;
  return {transit_ + std::exchange(transit_used_, transit_used_ + round_up(bytes, alignof(std::max_align_t))), bytes};
}

}  // namespace nybble::vulkan
