#pragma once

#include <utility>

#include "base/arithmetic.h"
#include "graph/memory.h"

namespace nybble::cuda {

/// Deals out the parts of a kernel's scratch. With no memory, it only counts their bytes.
class Scratch {
 public:
  explicit Scratch(std::byte* start = nullptr) : start_(start) {}

  template <class T>
  T* take(int64_t count) {
    const int64_t at = std::exchange(bytes_, round_up(bytes_ + count * int64_t{sizeof(T)}, Memory::kAlignment));
    return start_ != nullptr ? reinterpret_cast<T*>(start_ + at) : nullptr;
  }
  int64_t bytes() const { return bytes_; }

 private:
  std::byte* start_;
  int64_t bytes_ = 0;
};

}  // namespace nybble::cuda
