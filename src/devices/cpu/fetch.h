#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::cpu {

inline constexpr int kCacheLine = 64;
/// How far ahead of its reading a loop fetches, in bytes. Memory delivers about this much in the time of one wait.
inline constexpr int64_t kFetchAhead = 4096;

/// Starts to bring a line into the second cache, which can await more lines at once than the first. Any address will
/// do.
[[gnu::always_inline]] inline void fetch(const void* address) { __builtin_prefetch(address, 0, 2); }

inline void fetch(const void* first, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kCacheLine) fetch(static_cast<const std::byte*>(first) + i);
}

/// Elements that a later loop will read. A loop that is busy with arithmetic fetches one for each of its own, since
/// asking for many lines at once stalls it.
struct Ahead {
  const void* first = nullptr;
  int64_t element_bytes = 0;

  [[gnu::always_inline]] void fetch_at(int64_t index) const {
    if (first != nullptr) fetch(static_cast<const std::byte*>(first) + index * element_bytes);
  }
  /// The same elements, from so many bytes later.
  [[gnu::always_inline]] Ahead moved(int64_t bytes) const {
    return {first == nullptr ? nullptr : static_cast<const std::byte*>(first) + bytes, element_bytes};
  }
};

}  // namespace nybble::cpu
