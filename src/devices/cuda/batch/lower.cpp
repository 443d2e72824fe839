// Cuts a Projection of many tokens into blocks.
#include "devices/cuda/batch/batch.h"

#include <algorithm>

namespace nybble::cuda {
namespace {

constexpr int kAlignmentSlack = 1 << 10;
constexpr int kMostSplits = 16;

/// In cycles of an H100, roughly. Only the order of the estimates matters.
int64_t estimate(const Batch& batch, int multiprocessors) {
  constexpr int kDecodingASlice = 900;
  constexpr int kStarting = 4000;
  constexpr int kOneMoreKernel = 5000;
  const int size = batch.x.group_size;
  const int splits = batch.partials.splits;
  const int64_t blocks = int64_t{batch.row_blocks()} * batch.x.groups * splits;
  const int64_t slice = std::max(kDecodingASlice + 6 * size, 19 * size);
  const int64_t block = kStarting + ceil_div(batch.x.slices, 2 * splits) * 2 * slice + 50 * size;
  const int64_t merging = splits == 1 ? 0 : kOneMoreKernel + batch.tokens * batch.partials.columns * splits / 400;
  return ceil_div(blocks, multiprocessors) * block + merging;
}

/// The quickest size of group and number of splits.
Batch choose(const Context& context, const BoundProjection& projection) {
  Batch batch(projection);
  std::optional<Batch> best;
  for (const int size : Batch::kGroupSizes) {
    if (!batch.set_group_size(context, size)) continue;
    batch.x.groups = static_cast<int>(grid_size(ceil_div(batch.tokens, size)));
    for (int& splits = batch.partials.splits = 1; splits <= std::min(kMostSplits, ceil_div(batch.x.slices, 2));
         ++splits) {
      if (!best || estimate(batch, context.multiprocessors()) < estimate(*best, context.multiprocessors()))
        best = batch;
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
  }
}

int64_t Batch::shared_bytes() const {
  return kAlignmentSlack +
         std::max(stages * stage_bytes() + kWarps * slots * slot_bytes, x.group_size * kSumsPitch * 4);
}

bool Batch::set_group_size(const Context& context, int size) {
  constexpr std::array<std::array<int, 2>, 6> kDeepestFirst = {
      {{kMostStages, kMostSlots}, {4, 3}, {4, 2}, {3, 2}, {3, 1}, {2, 1}}};
  x.group_size = size;
  return std::ranges::any_of(kDeepestFirst, [&](const auto& depths) {
    stages = depths[0];
    slots = depths[1];
    return shared_bytes() + kBatchStaticBytes <= context.shared_limit();
  });
}

Kernel lower_batch(Context& context, const Projection& op) {
  const Batch chosen = choose(context, bind(context, op));
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    const BoundProjection projection = bind(context, op, &memory);
    Batch batch = chosen;
    batch.branches = projection.branches;
    batch.x.place_at(scratch);
    batch.partials.sums = reinterpret_cast<float*>(scratch + batch.x.bytes());
    run_prologue(context, projection.prologue, batch.x);
    run_batch(context, batch);
    if (batch.partials.splits > 1) run_epilogues(context, projection, batch.partials);
  };
  const Products& partials = chosen.partials;
  return {launch, chosen.x.bytes() + (partials.splits == 1 ? 0 : partials.splits * op.tokens() * partials.columns * 4)};
}

}  // namespace nybble::cuda
