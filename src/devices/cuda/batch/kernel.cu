// A block multiplies 16 strips, one for each warp, by one group of tokens over one split of the depth. A warp streams
// its tiles through its own ring and decodes them straight into the registers that tensor cores read. The tokens'
// slices pass through a ring that all share. At the end the sums are
// turned around in shared memory, so that each thread finishes consecutive outputs.
#include "devices/cuda/batch/multiply.cuh"
#include "devices/cuda/stages.cuh"

namespace nybble::cuda {
namespace {

constexpr int kWarps = Batch::kWarps;
constexpr int kThreads = kWarps * kWarp;
constexpr int kMostTokens = Batch::kMostTokens;
constexpr unsigned kMostBlocksDown = 65535;
// The tiles that it takes the memory to deliver a wave of blocks' residuals.
constexpr int kResidualLead = 5;

struct Shared {
  std::array<uint64_t, kMostStages> stage_arrivals;
  std::array<std::array<uint64_t, kMostSlots>, kWarps> slot_arrivals;
  std::array<int, kMostTokens> tokens;
  std::array<float, kMostTokens> scales;
};
static_assert(sizeof(Shared) <= kBatchStaticBytes);

/// Buffers in shared memory that copies fill in turn.
class Ring {
 public:
  __device__ Ring(std::byte* start, int size, int pitch, uint64_t* arrivals)
      : start_(start), size_(size), pitch_(pitch), arrivals_(shared_address(arrivals)) {}

  __device__ Arrival arrival(int index) const { return {arrivals_ + index * 8}; }
  __device__ int current() const { return cursor_.index; }
  __device__ int previous() const { return (cursor_.index == 0 ? size_ : cursor_.index) - 1; }
  __device__ void advance() { cursor_.advance(size_); }

  __device__ void fill(int index, const std::byte* from, int bytes, bool is_read_once) const {
    arrival(index).start(start_ + index * pitch_, from, bytes, is_read_once);
  }
  /// The current buffer, once it is full.
  __device__ const std::byte* wait() const {
    arrival(cursor_.index).wait(cursor_.parity);
    return start_ + cursor_.index * pitch_;
  }

 private:
  std::byte* start_;
  int size_;
  int pitch_;
  uint32_t arrivals_;
  Cursor cursor_;
};

/// Where a block's rows are. In a gated branch the first half of its warps have the first matrix.
struct Place {
  int group;
  int branch;
  int row_block;  ///< Within the branch.

  /// Blocks that run together share their weights, or with experts their tokens.
  __device__ explicit Place(const Batch& job) {
    group = static_cast<int>(job.groups != nullptr ? blockIdx.y : blockIdx.x);
    row_block = static_cast<int>(job.groups != nullptr ? blockIdx.x : blockIdx.y);
    branch = (row_block >= job.first_row_blocks[1]) + (row_block >= job.first_row_blocks[2]);
    row_block -= job.first_row_blocks[branch];
  }
};

/// Finishes the sums that shared memory holds for `count` tokens, or stores them as one split's.
__device__ __forceinline__ void finish_sums(const Batch& job, const Place& place, const Shared& shared, int count) {
  constexpr int kAtOnce = 4;
  const Branch& branch = job.branches[place.branch];
  const Epilogue& epilogue = branch.epilogue;
  const int rows = epilogue.is_gated ? Batch::kRows / 2 : Batch::kRows;
  const int row = static_cast<int>(threadIdx.x * 4) & (rows - 1);
  const int token_step = kThreads * 4 / rows;
  const int64_t first = int64_t{place.row_block} * rows + row;
  if (first >= epilogue.outputs) return;
  const auto product = [&](int entry, int which) {
    const float4 sums =
        reinterpret_cast<const float4*>(aligned_panels())[(entry * kSumsPitch + which * rows + row) / 4];
    const float scale = shared.scales[entry];
    return Quad{sums.x * scale, sums.y * scale, sums.z * scale, sums.w * scale};
  };

  int entry = static_cast<int>(threadIdx.x * 4) / rows;
  for (; job.partials.splits > 1 && entry < count; entry += token_step) {
    float* to = job.partials.sums + (blockIdx.z * job.tokens + shared.tokens[entry]) * job.partials.columns +
                job.first_columns[place.branch] + first;
    for (int which = 0; which < branch.products(); ++which, to += round_up(epilogue.outputs, kStripRows)) {
      const Quad sums = product(entry, which);
      *reinterpret_cast<float4*>(to) = {sums[0], sums[1], sums[2], sums[3]};
    }
  }
  Finisher<kAtOnce> finisher(epilogue, first);
#pragma unroll 1
  for (; entry < count; entry += kAtOnce * token_step) {
    // Past the last token, the thread does its first again.
    const auto for_entries = [&](const auto& make) {
      std::array<decltype(make(0)), kAtOnce> made;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) made[i] = make(entry + i * token_step < count ? entry + i * token_step : entry);
      return made;
    };
    finisher.prepare(epilogue, for_entries([&](int at) { return shared.tokens[at]; }));
    finisher.finish(epilogue, for_entries([&](int at) { return product(at, 0); }),
                    [&] { return for_entries([&](int at) { return product(at, 1); }); });
  }
}

/// Brings the block's part of the residual to the second-level cache.
__device__ __forceinline__ void prefetch_residual(const Batch& job) {
  const Place place(job);
  const Epilogue& epilogue = job.branches[place.branch].epilogue;
  const int64_t token = int64_t{place.group} * job.x.group_size + threadIdx.x / 4;
  if (epilogue.residual == nullptr || epilogue.is_gated || threadIdx.x / 4 >= job.x.group_size || token >= job.tokens)
    return;
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const int64_t at = int64_t{place.row_block} * Batch::kRows + (i * 4 + threadIdx.x % 4) * 16;
    if (at < epilogue.outputs) prefetch(epilogue.residual + token * epilogue.outputs + at);
  }
}

template <int depth>
__global__ void __launch_bounds__(kThreads, 1) multiply_batch(const __grid_constant__ Batch job) {
  __shared__ Shared shared;
  allow_next_kernel();
  if (job.groups != nullptr) wait_for_inputs();
  const Place place(job);
  const int size = job.x.group_size;
  const Group group = job.groups != nullptr
                          ? job.groups[place.group]
                          : Group{0, static_cast<int>(min(int64_t{size}, job.tokens - int64_t{place.group} * size))};
  if (group.count == 0) return;
  const int warp = __shfl_sync(kAllLanes, static_cast<int>(threadIdx.x / kWarp), 0);
  const int lane = static_cast<int>(threadIdx.x % kWarp);

  // A warp past the last strip repeats it, because a product needs all four warps of a group.
  const Branch& branch = job.branches[place.branch];
  const int warps_a_matrix = branch.epilogue.is_gated ? kWarps / 2 : kWarps;
  const Matrix& matrix = branch.matrices[warp >= warps_a_matrix];
  const int64_t strips = ceil_div(branch.epilogue.outputs, kStripRows);
  const int64_t strip = group.matrix * strips +
                        min(int64_t{place.row_block} * warps_a_matrix + (warp & (warps_a_matrix - 1)), strips - 1);
  const int begin = static_cast<int>(blockIdx.z) * job.split_slices;
  const int count = min(job.split_slices, job.x.slices - begin);
  const int tile_shift = depth == 2 ? 1 : matrix.slices - 1;
  const int tile_count = (count + tile_shift) >> tile_shift;
  const int eights = (group.count + 7) >> 3;

  // The shuffle keeps the compiler from working the address out again at each use.
  std::byte* panels = shared_memory() + __shfl_sync(kAllLanes, static_cast<int>(aligned_panels() - shared_memory()), 0);
  const int slice_bytes = job.slice_bytes();
  Ring stages(panels, job.stages, depth * slice_bytes, shared.stage_arrivals.data());
  Ring slots(panels + job.stages * depth * slice_bytes + warp * job.slots * job.slot_bytes, job.slots, job.slot_bytes,
             shared.slot_arrivals[warp].data());
  const std::byte* tiles = matrix.tile(strip, begin >> tile_shift);
  const std::byte* slices = job.x.panels + (int64_t{place.group} * job.x.slices + begin) * slice_bytes;
  const auto fetch_tile = [&](int slot, int tile) {
    if (tile >= tile_count) return;
    const std::byte* from = tiles + int64_t{tile} * matrix.tile_bytes;
    job.reads_weights_once ? slots.fill(slot, from, matrix.tile_bytes, true)
                           : slots.fill(slot, from, matrix.tile_bytes, false);
  };
  const auto fetch_stage = [&](int stage, int step) {
    if (step * depth >= count) return;
    stages.fill(stage, slices + int64_t{step} * depth * slice_bytes,
                (depth - 1) * slice_bytes + eights * 8 * Halves::kTokenBytes, false);
  };

  if (lane < kMostSlots) slots.arrival(lane).initialize();
  if (threadIdx.x < kMostStages) stages.arrival(lane).initialize();
  Arrival::publish();
  const uint8_t* exponent = matrix.exponents() + strip * kStripRows + lane / 4;
  const std::array<int, 2> exponents = {exponent[0], exponent[8]};
#pragma unroll 1
  for (int slot = 0; slot < min(job.slots, 2); ++slot) fetch_tile(slot, slot);
  wait_for_inputs();
#pragma unroll 1
  for (int stage = 0; warp == 0 && stage < job.stages; ++stage) fetch_stage(stage, stage);
  __syncthreads();
#pragma unroll 1
  for (int slot = 2; slot < job.slots; ++slot) fetch_tile(slot, slot);
  if (const int entry = static_cast<int>(threadIdx.x); entry < group.count) {
    const int at = place.group * size + entry;
    shared.tokens[entry] = job.order != nullptr ? job.order[at] : at;
    shared.scales[entry] = job.x.scales[at];
  }

  const Turns turns{warp >> 2};
  if (turns.own == Turns::kCount - 1) turns.pass();
  Accumulators sums{};
  std::array<Slice, depth> weights;
  int step = 0;
  const auto add = [&] {
    multiply(sums, weights, {shared_address(stages.wait()), slice_bytes, eights}, turns);
    if (warp == kWarps - 1 && step > 0) fetch_stage(stages.previous(), step - 1 + job.stages);
    stages.advance();
    ++step;
  };
  for (int tile = 0; tile < tile_count; ++tile, slots.advance()) {
    const std::byte* packed = slots.wait();
    weights = decode_slices<0, depth>(matrix.format, packed, exponents);
    if (depth == 1 && matrix.slices == 2 && step + 1 < count) {
      add();
      weights = decode_slices<1, depth>(matrix.format, packed, exponents);
    }
    __syncwarp();
    fetch_tile(slots.current(), tile + job.slots);
    add();
    if (tile + kResidualLead == tile_count) prefetch_residual(job);
  }
  if (turns.own == 0) turns.wait();

  __syncthreads();
  float* column = reinterpret_cast<float*>(panels) + lane % 4 * 2 * kSumsPitch + warp * kStripRows + lane / 4;
#pragma unroll
  for (int i = 0; i < Batch::most_tokens(depth) / 2; ++i) {
    if (i / 4 < eights)
      column[(i / 4 * 8 + i % 2) * kSumsPitch + i / 2 % 2 * 8] =
          sums[i / 4][i % 4] * power_of_two(exponents[i / 2 % 2]);
  }
  __syncthreads();
  finish_sums(job, place, shared, group.count);
}

}  // namespace

void run_batch(const Context& context, const Batch& batch) {
  dim3 blocks(batch.x.groups, batch.row_blocks(), batch.partials.splits);
  if (batch.groups != nullptr) std::swap(blocks.x, blocks.y);
  require(blocks.y <= kMostBlocksDown, "a product is too large for CUDA: it needs {} by {} blocks", blocks.x, blocks.y);
  context.launch(batch.depth == 1 ? multiply_batch<1> : multiply_batch<2>, {blocks, kThreads, batch.shared_bytes()},
                 batch);
}

}  // namespace nybble::cuda
