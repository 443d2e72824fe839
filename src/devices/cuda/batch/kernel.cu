// A block multiplies 16 strips, one for each warp, by one group of tokens over one split of the depth. A warp streams
// its tiles through its own ring and decodes them straight into the registers that tensor cores read. The tokens'
// slices pass through a ring that all share: the last warp to finish with one fetches the next. At the end the sums are
// turned around in shared memory, so that each thread finishes consecutive outputs.
#include "devices/cuda/batch/batch.h"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda {
namespace {

constexpr int kWarps = Batch::kWarps;
constexpr int kThreads = kWarps * kWarp;
constexpr int kMostTokens = Batch::kGroupSizes.back();
constexpr int kWarpgroups = kWarps / 4;
// The slices that it takes the memory to deliver a wave of blocks' residuals.
constexpr int kResidualLead = 8;

using Accumulators = std::array<Sums, kMostTokens / 8>;

struct Shared {
  std::array<uint64_t, kMostStages> stage_arrivals;
  std::array<std::array<uint64_t, kMostSlots>, kWarps> slot_arrivals;
  std::array<unsigned, kMostStages> finished_warps;
  std::array<int, kMostTokens> tokens;
  std::array<float, kMostTokens> scales;
};
static_assert(sizeof(Shared) <= kBatchStaticBytes);

/// The warpgroups start their products in turn, so that one decodes while the others keep the tensor cores busy.
struct Turns {
  int own;

  __device__ void wait() const {
    if constexpr (kHasWarpgroups) asm volatile("bar.sync %0, 256;" ::"r"(own + 1) : "memory");
  }
  __device__ void pass() const {
    if constexpr (kHasWarpgroups) asm volatile("bar.arrive %0, 256;" ::"r"((own + 1) % kWarpgroups + 1) : "memory");
  }
};

__device__ __forceinline__ std::array<Pair, 4> operand(const Slice& weights, int step) {
  return {weights[0][2 * step], weights[1][2 * step], weights[0][2 * step + 1], weights[1][2 * step + 1]};
}

template <int tokens>
__device__ __forceinline__ void multiply_together(Accumulators& sums, const Slice& weights, uint32_t x, Turns turns) {
  warpgroup::begin();
#pragma unroll
  for (int step = 0; step < kSlice / 16; ++step)
    warpgroup::add_transposed_product<tokens>(sums, operand(weights, step),
                                              warpgroup::describe(x) + octet_offset(tokens, 0, 2 * step) / 16);
  turns.pass();
  warpgroup::end();
}

/// Adds a slice of weights times the slice of tokens at `x`.
__device__ __forceinline__ void multiply(Accumulators& sums, const Slice& weights, uint32_t x, int tokens,
                                         Turns turns) {
  if constexpr (kHasWarpgroups) {
    turns.wait();
    warpgroup::settle(sums);
    if (tokens == 128) {
      multiply_together<128>(sums, weights, x, turns);
    } else if (tokens == 64) {
      multiply_together<64>(sums, weights, x, turns);
    } else {
      multiply_together<32>(sums, weights, x, turns);
    }
    warpgroup::settle(sums);
  } else {
    const int lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll
    for (int first = 0; first < kMostTokens; first += 32) {
      if (first >= tokens) break;
#pragma unroll
      for (int i = 0; i < kSlice / 16 * 2; ++i) {
        const int step = i / 2;
        const int token = first + i % 2 * 16;
        const auto b =
            load_matrices(x + octet_offset(tokens, lane / 16 * 8 + lane % 8, 2 * step + lane / 8 % 2) + token * 128);
        multiply_add(sums[token / 8], operand(weights, step), b[0], b[1]);
        multiply_add(sums[token / 8 + 1], operand(weights, step), b[2], b[3]);
      }
    }
  }
}

/// Where a block's rows are. In a gated branch the first half of its warps have the first matrix.
struct Place {
  int group;
  int branch;
  int row_block;  ///< Within the branch.

  __device__ explicit Place(const Batch& job) : group(blockIdx.x % job.x.groups), row_block(blockIdx.x / job.x.groups) {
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

  const int last_within = matrix.slices - 1;
  const std::byte* tiles = matrix.tile(strip, begin >> last_within);
  std::byte* ring = aligned_panels() + job.stages * job.stage_bytes() + warp * job.slots * job.slot_bytes;
  const auto slot_arrival = [&](int slot) { return Arrival{shared_address(&shared.slot_arrivals[warp][slot])}; };
  const auto stage_arrival = [&](int stage) { return Arrival{shared_address(&shared.stage_arrivals[stage])}; };
  const auto fetch_tile = [&](int slot, int tile) {
    if (tile << last_within >= count) return;
    slot_arrival(slot).start(ring + slot * job.slot_bytes, tiles + int64_t{tile} * matrix.tile_bytes, matrix.tile_bytes,
                             job.x.groups == 1);
  };
  const auto fetch_slice = [&](int stage, int slice) {
    const std::byte* from = job.x.panels + (int64_t{place.group} * job.x.slices + begin + slice) * job.stage_bytes();
    stage_arrival(stage).start(aligned_panels() + stage * job.stage_bytes(), from, job.stage_bytes(), false);
  };

  if (lane < kMostSlots) slot_arrival(lane).initialize();
  if (threadIdx.x < kMostStages) {
    stage_arrival(lane).initialize();
    shared.finished_warps[lane] = 0;
  }
  Arrival::publish();
  const uint8_t* exponent = matrix.exponents() + strip * kStripRows + lane / 4;
  const std::array<int, 2> exponents = {exponent[0], exponent[8]};
  for (int slot = 0; slot < min(job.slots, 2); ++slot) fetch_tile(slot, slot);
  wait_for_inputs();
  for (int stage = 0; warp == 0 && stage < min(job.stages, count); ++stage) fetch_slice(stage, stage);
  __syncthreads();
  for (int slot = 2; slot < job.slots; ++slot) fetch_tile(slot, slot);
  if (const int entry = static_cast<int>(threadIdx.x); entry < group.count) {
    const int at = place.group * size + entry;
    shared.tokens[entry] = job.order != nullptr ? job.order[at] : at;
    shared.scales[entry] = job.x.scales[at];
  }

  const Turns turns{warp / 4};
  if (turns.own == kWarpgroups - 1) turns.pass();
  Accumulators sums{};
  Cursor slot;
  Cursor stage;
  for (int slice = 0; slice < count; ++slice, stage.advance(job.stages)) {
    const int within = slice & last_within;
    slot_arrival(slot.index).wait(slot.parity);
    const Slice weights = decode_slice(matrix.format, ring + slot.index * job.slot_bytes, exponents, within);
    if (within == last_within) {
      __syncwarp();
      fetch_tile(slot.index, (slice >> last_within) + job.slots);
      slot.advance(job.slots);
    }
    stage_arrival(stage.index).wait(stage.parity);
    multiply(sums, weights, shared_address(aligned_panels()) + stage.index * job.stage_bytes(), size, turns);
    if (slice + kResidualLead == count) prefetch_residual(job);
    if (slice + job.stages >= count) continue;
    __syncwarp();
    if (__any_sync(kAllLanes, lane == 0 && atomicInc(&shared.finished_warps[stage.index], kWarps - 1) == kWarps - 1))
      fetch_slice(stage.index, slice + job.stages);
  }
  if (turns.own == 0) turns.wait();

  __syncthreads();
  float* column = reinterpret_cast<float*>(aligned_panels()) + lane % 4 * 2 * kSumsPitch + warp * kStripRows + lane / 4;
#pragma unroll
  for (int i = 0; i < kMostTokens / 2; ++i) {
    if (i / 16 * 32 < size)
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
