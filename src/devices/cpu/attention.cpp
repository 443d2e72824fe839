// How attention is shared out. Keys are cut into segments at fixed positions; each is gathered from scratch, and a
// query's segments are merged in order. One task may do all of that, or several may take a few segments each: the
// arithmetic is the same, so the choice can depend on the threads and on the other tokens.
#include "devices/cpu/attender.h"
#include "devices/cpu/fetch.h"
#include "devices/cpu/lower.h"

namespace nybble::cpu {
namespace {

// Short enough to give every core some of a modest context, and long enough that merging costs little.
constexpr int64_t kSegment = 8 * kKeyTile;
// The queries of one task: enough to pay for transposing the keys, few enough for the caches.
constexpr int64_t kTaskRows = 192;
// Room for the segments' tallies. Queries that need more are enough to keep the threads busy without splitting.
constexpr int64_t kMostSplitBytes = 8 << 20;
// Fewer products of a query and a key than this are not worth waking another thread.
constexpr int64_t kLeastScores = 256;

/// Consecutive tokens of one sequence, and the keys that they see between them.
struct Block {
  Range tokens;
  Range keys;

  Range segments() const { return {keys.first / kSegment, ceil_div(keys.end, kSegment)}; }
};

/// The blocks, each cut by batch, into `head_parts` and into `key_parts`.
struct Division {
  std::span<const Block> blocks;
  int64_t head_parts = 1;
  int64_t key_parts = 1;
};

/// Part `index` of a range that is cut into `parts` nearly equal ones.
Range share(Range whole, int64_t index, int64_t parts) {
  return {whole.first + whole.size() * index / parts, whole.first + whole.size() * (index + 1) / parts};
}

class AttentionKernel {
 public:
  AttentionKernel(Machine& machine, const Attention& op, Tensor result)
      : machine_(&machine),
        softmax_(&kernels<SoftmaxKernels>(machine.isa)),
        op_(op),
        result_(std::move(result)),
        sizes_(result_.shape().padded()),
        layout_(tally_layout(machine, op)),
        task_rows_(std::max(kTaskRows, sizes_[2] / op.key.shape()[-2])),
        segment_floats_(result_.shape().rows() * layout_.size()),
        split_segments_(std::min(ceil_div(op.most_keys(), kSegment), kMostSplitBytes / padded_floats(segment_floats_))),
        totals_bytes_(padded_floats(task_rows_ * layout_.size())),
        thread_bytes_(totals_bytes_ + Attender::scratch_bytes(machine, op, task_rows_)) {}

  int64_t scratch_bytes() const { return blocks_offset() + padded(sizes_[1] * sizeof(Block)); }

  void operator()(const Memory& memory, std::byte* scratch) const {
    const AttentionRun run(op_, memory);
    const Division division = divide(run, reinterpret_cast<Block*>(scratch + blocks_offset()));
    const Outputs outputs{memory[result_], memory[op_.sinks].as<const float>(), floats_at(scratch + split_offset())};
    const Axes grid{std::ssize(division.blocks), sizes_[0], division.head_parts};
    machine_->pool.for_each(grid[0] * grid[1] * grid[2] * division.key_parts, [&](int64_t task, int thread) {
      const auto [index, batch, head_part] = row_index(grid, task / division.key_parts);
      // In a prompt the last tokens see the most, and long tasks should start first.
      const Block& block = division.blocks[grid[0] - 1 - index];
      std::byte* own = scratch + thread * thread_bytes_;
      Attender attender(*machine_, run, {batch, block.tokens, share({0, run.keys.sizes[2]}, head_part, grid[2])},
                        own + totals_bytes_);
      if (division.key_parts == 1) return attend_whole(attender, block, outputs, floats_at(own));
      attend_part(attender, block, share(block.segments(), task % division.key_parts, division.key_parts), outputs);
    });
    if (division.key_parts > 1) merge_parts(division, outputs);
  }

 private:
  struct Outputs {
    Operand result;
    const float* sinks;
    float* split;  ///< For each of a block's segments, each query's tally.
  };

  int64_t split_offset() const { return machine_->threads() * thread_bytes_; }
  int64_t blocks_offset() const { return split_offset() + padded_floats(split_segments_ * segment_floats_); }

  std::span<const Block> find_blocks(const AttentionRun& run, Block* blocks) const {
    size_t count = 0;
    for (int64_t token = 0; token < sizes_[1]; ++token) {
      const Range keys = run.keys_of(token);
      Block& last = blocks[count - (count > 0 ? 1 : 0)];
      // A gap between two tokens' keys may hold pages that no longer exist.
      if (count > 0 && (last.tokens.size() + 1) * run.group <= task_rows_ && keys.first <= last.keys.end &&
          last.keys.first <= keys.end && (!op_.paging || run.sequences[token] == run.sequences[token - 1])) {
        last = {{last.tokens.first, token + 1},
                {std::min(last.keys.first, keys.first), std::max(last.keys.end, keys.end)}};
      } else {
        blocks[count++] = {{token, token + 1}, keys};
      }
    }
    return {blocks, count};
  }

  /// A task takes as many key heads as it can, since they lie side by side. Too few tasks are cut by keys, then by
  /// heads.
  Division divide(const AttentionRun& run, Block* room) const {
    Division division{find_blocks(run, room)};
    int64_t most_tokens = 0;
    int64_t most_segments = 0;
    int64_t scores = 0;
    for (const Block& block : division.blocks) {
      most_tokens = std::max(most_tokens, block.tokens.size());
      most_segments = std::max(most_segments, block.segments().size());
      scores += sizes_[0] * block.tokens.size() * sizes_[2] * block.keys.size();
    }
    const int64_t key_heads = run.keys.sizes[2];
    division.head_parts = ceil_div(key_heads, task_rows_ / (most_tokens * run.group));
    if (machine_->threads() == 1 || scores < kLeastScores) return division;
    const int64_t wholes = std::ssize(division.blocks) * sizes_[0];
    const int64_t wanted = ceil_div(int64_t{2} * machine_->threads(), wholes);
    if (most_segments <= split_segments_ && most_segments * division.head_parts >= wanted)
      division.key_parts = ceil_div(wanted, division.head_parts);
    else if (most_segments <= split_segments_ && key_heads < wanted)
      division.key_parts = std::clamp<int64_t>(most_segments, 1, ceil_div(wanted, key_heads));
    division.head_parts = std::clamp(ceil_div(wanted, division.key_parts), division.head_parts, key_heads);
    return division;
  }

  static const float* attend(Attender& attender, const Block& block, int64_t segment, int64_t end_segment) {
    const Range keys = piece(segment, kSegment, block.keys.end);
    return attender.attend({std::max(keys.first, block.keys.first), keys.end},
                           std::min(block.keys.end, end_segment * kSegment));
  }

  void attend_whole(Attender& attender, const Block& block, const Outputs& outputs, float* totals) const {
    const int64_t end = attender.rows() * layout_.size();
    for (int64_t at = 0; at < end; at += layout_.size()) softmax_->clear(layout_, totals + at);
    const Range segments = block.segments();
    for (int64_t segment = segments.first; segment < segments.end; ++segment) {
      const float* tallies = attend(attender, block, segment, segments.end);
      for (int64_t at = 0; at < end; at += layout_.size()) softmax_->merge(layout_, totals + at, tallies + at);
    }
    for (int64_t row = 0; row < attender.rows(); ++row)
      fetch(row_at(outputs.result, attender.index_of(row)), sizes_[3] * sizeof(float));
    for (int64_t row = 0; row < attender.rows(); ++row)
      finish(totals + row * layout_.size(), attender.index_of(row), outputs);
  }

  float* split_tally(const Outputs& outputs, int64_t segment, const RowIndex& at) const {
    return outputs.split + segment * segment_floats_ +
           ((at[0] * sizes_[1] + at[1]) * sizes_[2] + at[2]) * layout_.size();
  }

  void attend_part(Attender& attender, const Block& block, Range segments, const Outputs& outputs) const {
    for (int64_t segment = segments.first; segment < segments.end; ++segment) {
      const float* tallies = attend(attender, block, segment, segments.end);
      for (int64_t row = 0; row < attender.rows(); ++row) {
        std::copy_n(tallies + row * layout_.size(), layout_.top() + 1,
                    split_tally(outputs, segment - block.segments().first, attender.index_of(row)));
      }
    }
  }

  void merge_parts(const Division& division, const Outputs& outputs) const {
    for (const Block& block : division.blocks) {
      const Axes sizes{sizes_[0], block.tokens.size(), sizes_[2]};
      const int64_t segments = block.segments().size();
      machine_->for_ranges(sizes[0] * sizes[1] * sizes[2], segments * layout_.size(), [&](Range rows, int /*thread*/) {
        for (int64_t row = rows.first; row < rows.end; ++row) {
          RowIndex at = row_index(sizes, row);
          at[1] += block.tokens.first;
          float* total = split_tally(outputs, 0, at);
          for (int64_t segment = 1; segment < segments; ++segment)
            softmax_->merge(layout_, total, split_tally(outputs, segment, at));
          finish(total, at, outputs);
        }
      });
    }
  }

  void finish(const float* tally, const RowIndex& at, const Outputs& outputs) const {
    const float sink = outputs.sinks != nullptr ? outputs.sinks[at[2]] : -std::numeric_limits<float>::infinity();
    softmax_->finish(layout_, tally, sink, floats_at(row_at(outputs.result, at)), sizes_[3]);
  }

  Machine* machine_;
  const SoftmaxKernels* softmax_;
  Attention op_;
  Tensor result_;
  Axes sizes_;  ///< The result's: batch, tokens, heads, value size.
  Tally layout_;
  int64_t task_rows_;
  int64_t segment_floats_;
  int64_t split_segments_;
  int64_t totals_bytes_;
  int64_t thread_bytes_;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Attention& op, const Step& step) {
  const AttentionKernel kernel(machine, op, step.results[0]);
  return {kernel, kernel.scratch_bytes()};
}

}  // namespace nybble::cpu
