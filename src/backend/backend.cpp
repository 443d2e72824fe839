#include "backend/backend.h"

#include <algorithm>

#include "backend/host_bandwidth.h"
#include "backend/host_memory.h"

namespace nybble {
namespace {

double megabytes(int64_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Buffer Backend::allocate(int64_t bytes, Use use) {
  bytes = std::max(bytes, Memory::kAlignment);
  const int64_t counted = use == Use::kStaging ? 0 : bytes;
  const int64_t limit = info_.is_gpu ? options_.memory_limit : 0;
  require(limit == 0 || allocated_ + counted <= limit,
          "{} needs {:.1f} MiB, which is over its memory limit of {:.1f} MiB; raise the limit", info_.name,
          megabytes(allocated_ + counted), megabytes(limit));
  std::byte* memory = acquire(bytes, use);
  if (memory == nullptr) {
    fail("{} is out of memory: {:.1f} MiB more are needed and {:.1f} MiB are free; use a smaller model or context",
         info_.name, megabytes(bytes), megabytes(free_bytes()));
  }
  allocated_ += counted;
  return {memory, [self = shared_from_this(), bytes, counted, use](std::byte* unused) {
            self->release(unused, bytes, use);
            self->allocated_ -= counted;
          }};
}

int64_t Backend::free_bytes() const {
  const bool limited = info_.is_gpu && options_.memory_limit > 0;
  return limited ? std::min(unused_memory(), options_.memory_limit - allocated_) : unused_memory();
}

Limits Backend::measure_limits() { return {measure_host_bandwidth(options_.threads)}; }

void Backend::upload(std::byte* to, std::span<const std::byte> from) { std::ranges::copy(from, to); }
void Backend::download(std::span<std::byte> to, const std::byte* from) { std::copy_n(from, to.size(), to.data()); }

std::byte* Backend::acquire(int64_t bytes, Use use) { return map_pages(bytes, use == Use::kWeights); }
void Backend::release(std::byte* memory, int64_t bytes, Use /*use*/) noexcept { unmap_pages(memory, bytes); }
int64_t Backend::unused_memory() const { return available_host_memory(); }

}  // namespace nybble
