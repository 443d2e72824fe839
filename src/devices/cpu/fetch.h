#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::cpu {

inline constexpr int kCacheLine = 64;

/// Starts to bring a line into the second cache, which can await more lines at once than the first. Any address will
/// do.
[[gnu::always_inline]] inline void fetch(const void* address) { __builtin_prefetch(address, 0, 2); }

inline void fetch(const void* first, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLine) fetch(static_cast<const std::byte*>(first) + i);
}

}  // namespace nybble::cpu
