// An Attention in which each token has a sequence to itself, in few bytes: a kernel waits for each line of them.
#pragma once

#include <algorithm>

#include "base/arithmetic.h"
#include "devices/cuda/attention/job.h"

namespace nybble::cuda::attention::decode {

/// A warp takes keys in strips of this many, and a block has up to so many heads.
inline constexpr int kStripKeys = 16;
inline constexpr int kRows = 8;
/// Half of a warp holds the fresh rows of each cache.
inline constexpr int kMostFreshRows = 16;
/// Up to so many strips for each warp, merging splits would take longer than they save.
inline constexpr int kMostUnsplitRounds = 2;
inline constexpr int kStaticBytes = 5 << 10;

/// The sizes of a kernel, which is for one type of cache and for heads of up to `size` elements.
struct Form {
  Type type;
  int size;

  constexpr int warps() const { return size <= 128 ? 8 : 4; }
  constexpr int threads() const { return warps() * 32; }
  /// From one key to the next in shared memory. For blocks it is an odd number of 16 bytes, to spread them over the
  /// banks.
  constexpr int pitch() const {
    return type == Type::F16 ? 2 * size : (ceil_div(size / 32 * (type == Type::Q8_0 ? 34 : 18), 16) | 1) * 16;
  }
  constexpr int strip_bytes() const { return kStripKeys * pitch(); }
  /// The rings together take what a product's block leaves of a multiprocessor.
  constexpr int slots() const { return std::min((96 << 10) / warps() / strip_bytes(), 10); }
  constexpr int ring_bytes() const { return slots() * strip_bytes(); }
  constexpr int shared_bytes() const { return warps() * ring_bytes(); }
  /// The floats of one row's unfinished result: its sums, then its top and total.
  constexpr int record() const { return size + 4; }
  /// What a block may pass to others: 16 bytes for every two sums.
  constexpr int mail_bytes() const { return kRows * size * 8; }
};

struct Cache {
  const std::byte* data = nullptr;
  const int* fresh = nullptr;  ///< The rows that earlier kernels write.
  int64_t token_stride = 0;
  unsigned key_stride = 0;
  unsigned head_stride = 0;
  uint8_t fresh_count = 0;
  uint8_t fresh_step = 1;  ///< Two if they are 64 bits wide.
};

/// The grid's axes are the splits, the blocks of heads, and the tokens. Strides are in bytes.
struct Job {
  const int* positions = nullptr;
  int position_step = 0;
  int most_keys = 0;
  Pages pages;
  const std::byte* mask = nullptr;  ///< F16.
  int64_t mask_stride = 0;
  int window = 0;
  int row_bytes = 0;
  /// Whether the positions, pages, mask and sinks are ready before earlier kernels have finished.
  bool knows_keys = false;
  /// Whether the caches are too, but for their fresh rows.
  bool knows_caches = false;
  uint8_t block_heads = 0;
  uint8_t group_shift = 0;  ///< A key head has 2^group_shift blocks of heads.
  int group = 0;
  Cache keys;
  Cache values;

  const std::byte* query = nullptr;
  int64_t token_stride = 0;
  unsigned head_stride = 0;
  int heads = 0;
  int size = 0;
  float scale = 1;
  float soft_cap = 0;
  const float* sinks = nullptr;
  float* result = nullptr;
  uint4* mail = nullptr;  ///< Zeros, `mail_bytes` for each block.
  Fault* fault = nullptr;
};

void launch(const Context& context, Form form, const Grid& grid, const Job& job);

}  // namespace nybble::cuda::attention::decode
