// An Attention with its addresses, and how it is cut into blocks.
#pragma once

#include "devices/cuda/context.h"

namespace nybble::cuda::attention {

/// A block's first threads load keys and values, and the rest work on them in teams of the same size.
inline constexpr int kLoaders = 128;
inline constexpr int kMostBuffers = 6;
/// Keys come in tiles of this many, which no page is smaller than.
inline constexpr int kTileKeys = 64;

/// The sizes of a kernel. A row is one head of one token.
///
/// Heads are cut into chunks of `chunk` elements, and a piece is one chunk of one tile's keys or values. In the wide
/// form each warp has 16 rows and all the keys. In the narrow one all warps have the same rows, and share out the keys.
struct Form {
  int chunk;
  bool is_wide;

  /// Three keep the tensor cores busy, as a team spends a third of its time on products.
  constexpr int teams() const { return is_wide ? 3 : 1; }
  constexpr int rows() const { return is_wide ? 64 * teams() : 16; }
  constexpr int threads() const { return kLoaders * (1 + teams()); }
  constexpr int piece_bytes() const { return kTileKeys * chunk * 2; }
  /// Two blocks of the narrow form share a multiprocessor.
  constexpr int most_buffers() const { return is_wide ? kMostBuffers : 5; }
  /// A piece is converted when so many more are on their way, which takes one more buffer than that.
  constexpr int lag() const { return is_wide ? 1 : 3; }
  /// A split's share has to be worth the merge, which costs more the more rows there are.
  constexpr int least_split_tiles() const { return is_wide ? 8 : 2; }
  constexpr int most_splits() const { return is_wide ? 8 : 32; }
  /// The floats of one row's unfinished result: its sums, then its top and total.
  constexpr int record() const { return chunk + 4; }
};

/// The largest power of two, up to 16, that divides the address of every row.
inline int64_t alignment_of(const Operand& operand) {
  const Axes& strides = operand.strides;
  const int64_t bits = reinterpret_cast<intptr_t>(operand.data) | strides[0] | strides[1] | strides[2] | 16;
  return bits & -bits;
}

struct Cache : Operand {
  int bytes_of_32 = 0;
  bool is_blocks = false;
  bool is_direct = false;  ///< Whether it is F16 that can be copied 16 bytes at a time.

  constexpr int bytes(int elements) const { return elements * bytes_of_32 / 32; }
};

struct Pages {
  const int* table = nullptr;
  const int* sequences = nullptr;
  int sequence_count = 0;
  int table_width = 0;
  int shift = 0;  ///< A page has 2^shift keys.
  int count = 0;
};

struct Job {
  Operand query;
  Cache keys;
  Cache values;
  Operand mask;
  Operand result;
  const int* positions = nullptr;
  const float* sinks = nullptr;
  Pages pages;
  int most_keys = 0;
  int window = 0;  ///< `most_keys` if there is none.
  float scale = 1;
  float soft_cap = 0;
  float max_bias = 0;
  /// Whether the positions, pages, mask and sinks are ready before earlier kernels have finished.
  bool knows_keys_early = false;

  int group = 0;  ///< The query heads of one key head.
  int block_heads = 0;
  int block_tokens = 0;
  /// Blocks start this many tokens apart. With several sequences it is one, and those that are not needed end at once.
  int token_stride = 0;
  int key_chunks = 0;
  int value_chunks = 0;  ///< Each has its own blocks.
  int buffers = 0;
  int splits = 1;  ///< The most blocks that share out the keys of the same rows.

  float* records = nullptr;  ///< [all rows, value chunks, splits]
  unsigned* counters = nullptr;
  Fault* fault = nullptr;
};

/// The room to align the buffers in, and the most shared memory that a kernel declares for itself.
inline constexpr int kSlackBytes = 1 << 10;
inline constexpr int kStaticSharedBytes = 11 << 10;

void launch(const Context& context, Form form, const Grid& grid, const Job& job);

}  // namespace nybble::cuda::attention
