// Where a block finds its tiles and its input.
#pragma once

#include "devices/cuda/experts/choose.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/streaming/job.h"
#include "devices/cuda/sweep.cuh"

namespace nybble::cuda::streaming {

/// Eight elements of an aligned row. Those past its size are `otherwise`.
__device__ inline Octet load_eight(const float* row, int at, int size, float otherwise) {
  const float4 none = {otherwise, otherwise, otherwise, otherwise};
  const float4 low = at < size ? *reinterpret_cast<const float4*>(row + at) : none;
  const float4 high = at + 4 < size ? *reinterpret_cast<const float4*>(row + at + 4) : none;
  return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
}

/// The matrices of a Projection, which are known in advance.
class WholeMatrices {
 public:
  __device__ WholeMatrices(const Job& /*job*/, const Stream& stream, int first_strip)
      : stream_(stream), tiles_(stream.tiles + first_strip * stream.strip_bytes) {}

  /// The kernel's first step, for all its threads.
  __device__ static void begin(const Job& /*job*/, int /*warp*/) { allow_next_kernel(); }
  /// Whether the tiles are known only after `find_tiles`, which the finishing warp runs while the input is converted.
  __device__ static constexpr bool is_late(const Job& /*job*/) { return false; }
  __device__ static void find_tiles(const Job& /*job*/) {}
  /// The result's row for the block's first token.
  __device__ static constexpr int first_row() { return 0; }

  __device__ static Octet input(const Job& job, int token, int at) {
    return load_eight(job.prologue.x + token * job.prologue.width, at, job.prologue.width, 0);
  }

  __device__ const std::byte* tile(int number, int bytes) const {
    return tiles_ + int64_t{number} * bytes + (number >= stream_.matrix_tiles ? stream_.gap : 0);
  }

 private:
  const Stream& stream_;
  const std::byte* tiles_;
};

/// The experts of token `blockIdx.z`, which each block chooses for itself, as that is quicker than another kernel.
///
/// In the first product a block has strips of the expert of rank `blockIdx.y`. The second gathers: a strip is that
/// strip of each chosen expert in turn, and the input is their rows, times their shares, end to end. So its product is
/// the weighted sum.
class ChosenExperts {
 public:
  __device__ ChosenExperts(const Job& job, const Stream& stream, int first_strip)
      : experts_(job.experts),
        first_expert_(job, stream, first_strip),
        stack_(stream.tiles),
        first_strip_(first_strip) {}

  /// The second product starts only when the first has seen the scores, so it can choose and fill its rings early.
  __device__ static void begin(const Job& job, int warp) {
    if (!job.experts.gathers) wait_for_inputs();
    allow_next_kernel();
    if (!job.experts.gathers) return;
    if (warp == kWorkers) chosen()[threadIdx.x % kWarp] = choose(job.experts.router, blockIdx.z);
    meet(0, kThreads);
  }
  __device__ static bool is_late(const Job& job) { return !job.experts.gathers; }
  __device__ static void find_tiles(const Job& job) {
    chosen()[threadIdx.x % kWarp].expert = rank_experts(job.experts.router, blockIdx.z, blockIdx.y + 1);
  }
  __device__ static int first_row() { return static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y); }

  __device__ static Octet input(const Job& job, int /*token*/, int at) {
    const Experts& experts = job.experts;
    if (!experts.gathers) return WholeMatrices::input(job, blockIdx.z, at);
    const auto [slot, column] = divide(at, experts.pitch);
    const bool is_there = slot < experts.used.value;
    Octet x = load_eight(job.prologue.x + (blockIdx.z * experts.used.value + slot) * experts.inner,
                         static_cast<int>(column), is_there ? experts.inner : 0, 0);
    const float share = is_there ? chosen()[slot].share : 0;
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] *= share;
    return x;
  }

  __device__ const std::byte* tile(int number, int bytes) const {
    if (!experts_.gathers) return first_expert_.tile(number, bytes) + chosen()[blockIdx.y].expert * experts_.bytes;
    const auto [piece, within] = divide(number, experts_.across);
    const auto [strip, slot] = divide(piece, experts_.used);
    return stack_ + chosen()[slot].expert * experts_.bytes +
           ((first_strip_ + strip) * experts_.across.value + within) * bytes;
  }

 private:
  __device__ static Choice* chosen() {
    __shared__ std::array<Choice, kWarp> choices;
    return choices.data();
  }

  const Experts& experts_;
  WholeMatrices first_expert_;
  const std::byte* stack_;
  int first_strip_;
};

}  // namespace nybble::cuda::streaming
