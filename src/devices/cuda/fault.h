#pragma once

#include <array>
#include <cstdint>

namespace nybble::cuda {

/// A bad index that a kernel met, in host memory that the device can write. The next wait throws it.
struct Fault {
  std::array<char, 24> operation;  ///< Empty if there is none.
  int64_t index;
  int64_t size;
};

}  // namespace nybble::cuda
