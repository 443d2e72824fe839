// A block multiplies 16 strips, one for each warp, by one group of tokens over one split of the depth. A warp streams
// its tiles through its own ring and decodes them straight into the registers that tensor cores read. The tokens'
// slices pass through a ring that all share. At the end the sums are
// turned around in shared memory, so that each thread finishes consecutive outputs.
#include "devices/cuda/batch/batch.h"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda {
namespace {

constexpr int kWarps = Batch::kWarps;
constexpr int kThreads = kWarps * kWarp;
constexpr int kMostTokens = Batch::kMostTokens;
constexpr int kWarpgroups = kWarps / 4;
// A turn is passed on with this many steps of eight tokens to go, which keeps the tensor cores busy until the next
// begins.
constexpr int kTurnLead = 24;
// A product of a warpgroup takes as long for few tokens as for 56, so up to this many eights, warps are quicker apart.
constexpr int kMostEightsApart = 2;
// The tiles that it takes the memory to deliver a wave of blocks' residuals.
constexpr int kResidualLead = 5;

using Accumulators = std::array<Sums, kMostTokens / 8>;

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

/// The warpgroups start their products in turn, so that one decodes while the others keep the tensor cores busy. When
/// the last has its turn, all have finished with the slice before.
struct Turns {
  int own;

  __device__ bool is_last() const { return own == kWarpgroups - 1; }
  __device__ void wait() const { asm volatile("bar.sync %0, 256;" ::"r"(own + 1) : "memory"); }
  __device__ void pass() const {
    asm volatile("bar.arrive %0, 256;" ::"r"(((own + 1) & (kWarpgroups - 1)) + 1) : "memory");
  }
};

__device__ __forceinline__ std::array<Pair, 4> operand(const Slice& weights, int step) {
  return {weights[0][2 * step], weights[1][2 * step], weights[0][2 * step + 1], weights[1][2 * step + 1]};
}

template <int eights>
__device__ __forceinline__ void multiply_together(Accumulators& sums, const Slice& weights, uint32_t x, Turns turns) {
  constexpr int kSteps = kSlice / 16;
  constexpr int kPassAt = std::max(kSteps - kTurnLead / eights, 0);
  const uint64_t panels = warpgroup::describe<8 * Halves::kTokenBytes>(x);
  turns.wait();
  warpgroup::begin();
#pragma unroll
  for (int step = 0; step < kSteps; ++step) {
    if (step == kPassAt) turns.pass();
    warpgroup::add_transposed_product<8 * eights>(sums, operand(weights, step),
                                                  panels + octet_offset(8, 0, 2 * step) / 16);
  }
  warpgroup::end();
}

/// The same with each warp by itself.
template <int most>
__device__ __forceinline__ void multiply_apart(Accumulators& sums, const Slice& weights, uint32_t x, int eights,
                                               Turns turns) {
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  turns.wait();
  turns.pass();
#pragma unroll
  for (int i = 0; i < most; ++i) {
    if (i >= eights) break;
#pragma unroll
    for (int step = 0; step < kSlice / 16; step += 2) {
      const auto b = load_matrices(x + i * 8 * Halves::kTokenBytes + octet_offset(8, lane % 8, 2 * step + lane / 8));
      multiply_add(sums[i], operand(weights, step), b[0], b[1]);
      multiply_add(sums[i], operand(weights, step + 1), b[2], b[3]);
    }
  }
}

/// Adds a slice of weights times the slice at `x`, of `eights` times eight tokens.
__device__ __forceinline__ void multiply(Accumulators& sums, const Slice& weights, uint32_t x, int eights,
                                         Turns turns) {
  if constexpr (kHasWarpgroups) {
    warpgroup::settle(sums);
    with_constant<kMostTokens / 8>(eights - 1, [&]<int i>() {
      if constexpr (i < kMostEightsApart)
        multiply_apart<i + 1>(sums, weights, x, i + 1, turns);
      else
        multiply_together<i + 1>(sums, weights, x, turns);
    });
    warpgroup::settle(sums);
  } else {
    multiply_apart<kMostTokens / 8>(sums, weights, x, eights, turns);
  }
}

/// Where a block's rows are. In a gated branch the first half of its warps have the first matrix.
struct Place {
  int group;
  int branch;
  int row_block;  ///< Within the branch.

  /// Blocks that run together share their weights, or with experts their tokens.
  __device__ explicit Place(const Batch& job) {
    const unsigned fastest = job.groups != nullptr ? job.row_blocks() : job.x.groups;
    group = static_cast<int>(blockIdx.x % fastest);
    row_block = static_cast<int>(blockIdx.x / fastest);
    if (job.groups != nullptr) std::swap(group, row_block);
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
    float* to = job.partials.sums + (blockIdx.y * job.tokens + shared.tokens[entry]) * job.partials.columns +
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
  const int warps_a_matrix = kWarps / branch.products();
  const Matrix& matrix = branch.matrices[warp >= warps_a_matrix];
  const int64_t strips = ceil_div(branch.epilogue.outputs, kStripRows);
  const int64_t strip = group.matrix * strips +
                        min(int64_t{place.row_block} * warps_a_matrix + (warp & (warps_a_matrix - 1)), strips - 1);
  const int pairs = ceil_div(job.x.slices, 2);
  const int begin = static_cast<int>(pairs * blockIdx.y / gridDim.y) * 2;
  const int count = min(static_cast<int>(pairs * (blockIdx.y + 1) / gridDim.y) * 2, job.x.slices) - begin;

  const int eights = ceil_div(group.count, 8);
  const int tile_count = ceil_div(count, matrix.slices);
  Ring stages(aligned_panels(), job.stages, job.stage_bytes(), shared.stage_arrivals.data());
  Ring slots(aligned_panels() + job.stages * job.stage_bytes() + warp * job.slots * job.slot_bytes, job.slots,
             job.slot_bytes, shared.slot_arrivals[warp].data());
  const std::byte* tiles = matrix.tile(strip, begin / matrix.slices);
  const std::byte* slices = job.x.panels + (int64_t{place.group} * job.x.slices + begin) * job.stage_bytes();
  const auto fetch_tile = [&](int slot, int tile) {
    if (tile < tile_count)
      slots.fill(slot, tiles + int64_t{tile} * matrix.tile_bytes, matrix.tile_bytes, job.reads_weights_once);
  };
  const auto fetch_slice = [&](int stage, int slice) {
    if (slice < count)
      stages.fill(stage, slices + int64_t{slice} * job.stage_bytes(), eights * 8 * Halves::kTokenBytes, false);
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
  for (int stage = 0; warp == 0 && stage < job.stages; ++stage) fetch_slice(stage, stage);
  __syncthreads();
#pragma unroll 1
  for (int slot = 2; slot < job.slots; ++slot) fetch_tile(slot, slot);
  if (const int entry = static_cast<int>(threadIdx.x); entry < group.count) {
    const int at = place.group * size + entry;
    shared.tokens[entry] = job.order != nullptr ? job.order[at] : at;
    shared.scales[entry] = job.x.scales[at];
  }

  const Turns turns{warp >> 2};
  if (turns.is_last()) turns.pass();
  Accumulators sums{};
  int slice = 0;
  const auto add = [&](const Slice& weights) {
    multiply(sums, weights, shared_address(stages.wait()), eights, turns);
    if (warp == kWarps - 1 && slice > 0) fetch_slice(stages.previous(), slice - 1 + job.stages);
    stages.advance();
    ++slice;
  };
  for (int tile = 0; tile < tile_count; ++tile, slots.advance()) {
    const std::byte* packed = slots.wait();
    Slice weights = decode_slice<0>(matrix.format, packed, exponents);
    if (matrix.slices == 2 && slice + 1 < count) {
      add(weights);
      weights = decode_slice<1>(matrix.format, packed, exponents);
    }
    __syncwarp();
    fetch_tile(slots.current(), tile + job.slots);
    add(weights);
    if (tile + kResidualLead == tile_count) prefetch_residual(job);
  }
  if (turns.own == 0) turns.wait();

  __syncthreads();
  float* column = reinterpret_cast<float*>(aligned_panels()) + lane % 4 * 2 * kSumsPitch + warp * kStripRows + lane / 4;
#pragma unroll
  for (int i = 0; i < kMostTokens / 2; ++i) {
    if (i / 4 < eights)
      column[(i / 4 * 8 + i % 2) * kSumsPitch + i / 2 % 2 * 8] =
          sums[i / 4][i % 4] * power_of_two(exponents[i / 2 % 2]);
  }
  __syncthreads();
  finish_sums(job, place, shared, group.count);
}

}  // namespace

void run_batch(const Context& context, const Batch& batch) {
  const dim3 blocks(grid_size(int64_t{batch.row_blocks()} * batch.x.groups), batch.partials.splits);
  context.launch(multiply_batch, {blocks, kThreads, batch.shared_bytes()}, batch);
}

}  // namespace nybble::cuda
