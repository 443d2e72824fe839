// Cuts a Projection of many tokens into blocks.
#include "devices/cuda/batch/batch.h"

#include <algorithm>

namespace nybble::cuda {
namespace {

constexpr int kAlignmentSlack = 1 << 10;
constexpr int kMostSplits = 16;

/// In cycles of an H100, roughly. Only the order of the estimates matters.
int64_t estimate(const Batch& batch, int multiprocessors) {
  constexpr int kDecodingASlice = 1400;
  constexpr int kReadingASlice = 1300;
  constexpr int kStarting = 6000;
  constexpr int kOneMoreKernel = 5000;
  const int size = batch.x.group_size;
  const int splits = batch.partials.splits;
  const int64_t blocks = int64_t{batch.row_blocks()} * batch.x.groups * splits;
  const int64_t slice = std::max(batch.depth == 2 ? kReadingASlice + 3 * size : kDecodingASlice + 6 * size, 20 * size);
  const int64_t block = kStarting + batch.split_slices * slice + 50 * size;
  const int64_t merging = splits == 1 ? 0 : kOneMoreKernel + batch.tokens * batch.partials.columns * splits / 400;
  return ceil_div(blocks, multiprocessors) * block + merging;
}

/// The quickest size of group and number of splits.
Batch choose(const Context& context, const BoundProjection& projection) {
  Batch batch(projection);
  std::optional<Batch> best;
  int64_t fewest = 0;
  for (int size = 8; size <= Batch::kMostTokens && size < batch.tokens + 8; size += 8) {
    if (!batch.set_group_size(context, size)) break;
    batch.x.groups = static_cast<int>(grid_size(ceil_div(batch.tokens, size)));
    batch.reads_weights_once = batch.x.groups == 1;
    for (int splits = 1; splits <= kMostSplits; ++splits) {
      batch.set_splits(splits);
      const int64_t cycles = estimate(batch, context.multiprocessors());
      if (!best || cycles < fewest) best = batch, fewest = cycles;
    }
  }
  require(best.has_value(), "the GPU has too little shared memory for a product");
  return *best;
}

}  // namespace

Batch::Batch(const BoundProjection& projection)
    : x{.slices = ceil_div(projection.prologue.width, kSlice)},
      branches(projection.branches),
      tokens(projection.prologue.tokens) {
  for (size_t i = 0; i < branches.size(); ++i) {
    const Branch& branch = branches[i];
    const int64_t rows = round_up(branch.epilogue.outputs, kStripRows) * branch.products();
    first_row_blocks[i + 1] = static_cast<int>(grid_size(first_row_blocks[i] + ceil_div(rows, kRows)));
    first_columns[i] = std::exchange(partials.columns, partials.columns + rows);
    slot_bytes = std::max({slot_bytes, branch.matrices[0].tile_bytes, branch.matrices[1].tile_bytes});
    has_deep_tiles &= branch.matrices[0].slices != 1 && branch.matrices[1].slices != 1;
  }
  if (has_deep_tiles) x.slices = round_up(x.slices, 2);
  set_splits(1);
}

void Batch::set_splits(int most) {
  split_slices = round_up(ceil_div(x.slices, most), 2);
  partials.splits = ceil_div(x.slices, split_slices);
}

int64_t Batch::shared_bytes() const {
  return kAlignmentSlack +
         std::max(stages * depth * slice_bytes() + kWarps * slots * slot_bytes, x.group_size * kSumsPitch * 4);
}

bool Batch::set_group_size(const Context& context, int size) {
  struct Depths {
    int step;
    int stages;
    int slots;
  };
  constexpr auto kBestFirst = std::to_array<Depths>({{2, kMostStages, kMostSlots},
                                                     {2, 4, 3},
                                                     {2, 4, 2},
                                                     {2, 3, 2},
                                                     {1, kMostStages, kMostSlots},
                                                     {1, 4, 3},
                                                     {1, 4, 2},
                                                     {1, 3, 2},
                                                     {1, 3, 1},
                                                     {1, 2, 1}});
  x.group_size = size;
  return std::ranges::any_of(kBestFirst, [&](const Depths& depths) {
    if (depths.step == 2 && (!has_deep_tiles || size > most_tokens(2))) return false;
    depth = depths.step;
    stages = depths.stages;
    slots = depths.slots;
    return shared_bytes() + kBatchStaticBytes <= context.shared_limit();
  });
}

Method plan_batch(const Context& context, const BoundProjection& shapes) {
  const auto place = [chosen = choose(context, shapes)](Scratch& scratch) {
    Batch batch = chosen;
    Products& partials = batch.partials;
    batch.x.place_in(scratch);
    partials.sums = scratch.take<float>(partials.splits == 1 ? 0 : partials.splits * batch.tokens * partials.columns);
    return batch;
  };
  const auto run = [place, &context](const BoundProjection& projection, Scratch& scratch) {
    Batch batch = place(scratch);
    batch.branches = projection.branches;
    run_prologue(context, projection.prologue, batch.x);
    run_batch(context, batch);
    if (batch.partials.splits > 1) run_epilogues(context, projection, batch.partials);
  };
  Scratch counted;
  place(counted);
  return {run, counted.bytes()};
}

}  // namespace nybble::cuda
