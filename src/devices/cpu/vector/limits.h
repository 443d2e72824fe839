#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::cpu {

/// Loops that do nothing but read, or nothing but multiply and add: the yardsticks for the kernels.
struct LimitKernels {
  /// Reads `bytes`, a multiple of 1024, as one, two or four interleaved streams.
  void (*read)(const std::byte* memory, int64_t bytes, int streams);
  /// These tell how many multiplications and additions they did.
  int64_t (*multiply_floats)(int64_t rounds);
  int64_t (*multiply_bytes)(int64_t rounds);
};

}  // namespace nybble::cpu
