// Products of packed weights with many tokens: batches of sequences, prompts and experts.
#pragma once

#include "devices/cuda/stages.h"

namespace nybble::cuda {

/// Activations as tensor cores take them: F16, each token divided by its scale. They are in groups of tokens. A group's
/// slice is eight tokens at a time, in the panels of warpgroup.cuh, with the elements in the order in which lanes hold
/// weights.
struct Halves {
  static constexpr int kTokenBytes = kSlice * 2;  ///< In one slice.

  std::byte* panels = nullptr;
  float* scales = nullptr;
  int slices = 0;
  int group_size = 0;
  int groups = 0;

  void place_in(Scratch& scratch) {
    panels = scratch.take<std::byte>(int64_t{groups} * group_size * slices * kTokenBytes);
    scales = scratch.take<float>(int64_t{groups} * group_size);
  }
};

/// Each token of the input goes to `copies` places in the groups.
struct Scatter {
  const int* places = nullptr;  ///< If null, they follow one another. A negative one is skipped.
  int copies = 1;
};

void run_prologue(const Context& context, const Prologue& prologue, const Halves& halves, const Scatter& scatter = {});

/// The products of a projection, before its epilogues: F32 [splits, tokens, columns]. The columns are each matrix's
/// strips in turn, and the splits add up to the product.
struct Products {
  float* sums = nullptr;
  int64_t columns = 0;
  int splits = 1;
};

void run_epilogues(const Context& context, const BoundProjection& projection, const Products& products);

struct Batch {
  /// A block has this many warps, and each multiplies one strip.
  static constexpr int kWarps = 16;
  static constexpr int kRows = kWarps * kStripRows;
  /// A group has room for a multiple of eight tokens, up to this many.
  static constexpr int kMostTokens = 128;
  /// A warp decodes one slice at a time, or two if the sums leave it the registers. That halves its other work.
  static constexpr int most_tokens(int depth) { return depth == 1 ? kMostTokens : 72; }

  Halves x;
  std::array<Branch, Projection::kMaxBranches> branches;
  std::array<int, Projection::kMaxBranches + 1> first_row_blocks{};
  std::array<int64_t, Projection::kMaxBranches> first_columns{};
  int64_t tokens = 0;
  bool reads_weights_once = false;
  bool has_deep_tiles = true;  ///< Whether all have two slices.
  int split_slices = 0;
  Products partials;  ///< With one split, the blocks finish their own sums.

  // For experts. Without them, the groups take the tokens in turn.
  const Group* groups = nullptr;
  const int* order = nullptr;  ///< The token at each place of each group.

  // Shared memory holds `stages` steps' slices of the group's tokens, and then `slots` tiles for each warp.
  int depth = 1;
  int stages = 0;
  int slots = 0;
  int slot_bytes = 0;

  explicit Batch(const BoundProjection& projection);
  /// Tells whether it fits the shared memory.
  bool set_group_size(const Context& context, int size);
  /// Cuts the depth into at most this many parts.
  void set_splits(int most);
  int64_t shared_bytes() const;
  constexpr int slice_bytes() const { return x.group_size * Halves::kTokenBytes; }
  constexpr int row_blocks() const { return first_row_blocks.back(); }
};

/// The most stages and slots, and the room that a block needs besides them.
inline constexpr int kMostStages = 4;
inline constexpr int kMostSlots = 4;
inline constexpr int kBatchStaticBytes = 2 << 10;
/// A token's sums lie this far apart on their way to the epilogue, which spreads them over the banks.
inline constexpr int kSumsPitch = Batch::kRows + 4;

void run_batch(const Context& context, const Batch& batch);

}  // namespace nybble::cuda
