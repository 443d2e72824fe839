#pragma once

#include "devices/cpu/fetch.h"
#include "devices/cpu/machine.h"
#include "devices/cpu/vector/softmax.h"
#include "graph/memory.h"
#include "graph/ops/attention.h"

namespace nybble::cpu {

/// The layout of an attention's tallies, whose values are padded to whole panels.
inline Tally tally_layout(const Machine& machine, const Attention& op) {
  return {round_up(op.value.shape()[-1], machine.floats.panel_rows)};
}

/// An Attention with addresses.
struct AttentionRun {
  AttentionRun(const Attention& attention, const Memory& memory);

  /// The keys that a token may see, before any mask.
  Range keys_of(int64_t token) const;
  /// Where a key of the token's sequence is stored.
  int64_t row_of(int64_t token, int64_t key) const;

  const Attention& op;
  Operand query, keys, values, mask, pages;
  const int32_t* positions;
  const int32_t* sequences = nullptr;
  int64_t most_keys;
  int64_t group;  ///< The query heads that share a key head.
};

/// Tokens of one sequence, with all the query heads of some key heads.
struct Queries {
  int64_t batch;
  Range tokens;
  Range key_heads;
};

/// One thread's walk of some queries over tiles of keys. Its rows are ordered by key head, token and query head, so
/// those that share keys form one matrix, and both halves of attention are ordinary products.
class Attender {
 public:
  static int64_t scratch_bytes(const Machine& machine, const Attention& op, int64_t rows);
  Attender(const Machine& machine, const AttentionRun& run, const Queries& queries, std::byte* scratch);

  int64_t rows() const { return queries_.key_heads.size() * head_rows_; }
  /// The batch, token and head of a row.
  RowIndex index_of(int64_t row) const;

  /// Gathers these keys from scratch, and gives each row's tally. The keys up to `horizon` will be asked for next.
  const float* attend(Range keys, int64_t horizon);

 private:
  /// Keys that lie together in the cache.
  struct Tile {
    int64_t first_key;
    int64_t row;       ///< Where the first is stored.
    int64_t next_row;  ///< The same for the tile to fetch meanwhile, which may be this one.
  };

  /// The tokens that see some of a tile, and what they see between them, counted from the tile's start.
  struct Sight {
    Range tokens;
    Range keys;
  };

  Range keys_in_tile(int64_t token, const Tile& tile) const;
  const float* mask_of(int64_t token, int64_t head, const Tile& tile);
  Sight sight(const Tile& tile, int64_t key_head);
  const std::byte* cache_row(const Operand& cache, int64_t row, int64_t key_head) const;
  void fetch_tile(const Tile& tile, int64_t keys) const;
  Ahead upcoming(const Operand& cache, const Tile& tile, int64_t key_head, Range keys, int64_t column) const;
  void stage(const Operand& cache, const Tile& tile, int64_t key_head, Range keys, int64_t stride);

  void score(const Tile& tile, int64_t key_head, Range keys, Range rows);
  bool weigh(const Tile& tile, int64_t key_head, const Sight& seen, int64_t first_row);
  void gather(const Tile& tile, int64_t key_head, Range keys, Range rows, bool all_visible);

  const Machine& machine_;
  const SoftmaxKernels& softmax_;
  const AttentionRun& run_;
  Queries queries_;
  Tally layout_;
  int64_t head_size_;
  int64_t head_rows_;

  float* scaled_;  ///< The queries times the scale.
  float* tallies_;
  float* scores_;  ///< For one key head's rows.
  float* staged_;  ///< A tile of keys or values as floats.
  std::byte* panel_;
  int64_t fetched_row_ = -1;  ///< The tile that was fetched during the last.
  const std::byte* mask_source_ = nullptr;
  std::array<float, kKeyTile> mask_{};
};

}  // namespace nybble::cpu
