// Where a block finds its tiles and its tokens. Each kernel serves both plain matrices and experts, because a layer's
// products are quicker if they share their instructions: fetching them takes as long as running them.
#pragma once

#include "devices/cuda/experts/choose.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/streaming/job.h"

namespace nybble::cuda::streaming {

__device__ inline int lane() { return static_cast<int>(threadIdx.x % kWarp); }
/// Tells the compiler that the lanes agree, so that it can work out addresses once for the warp.
__device__ inline int agreed(int value) { return __shfl_sync(kAllLanes, value, 0); }

/// Two quads of an aligned row, `gap` apart. Those past its size are `otherwise`.
template <int gap>
__device__ Octet load_quads(const float* row, int at, int size, float otherwise) {
  const float4 none = {otherwise, otherwise, otherwise, otherwise};
  const float4 low = at < size ? *reinterpret_cast<const float4*>(row + at) : none;
  const float4 high = at + gap < size ? *reinterpret_cast<const float4*>(row + at + gap) : none;
  return {low.x, low.y, low.z, low.w, high.x, high.y, high.z, high.w};
}

/// One token, `blockIdx.z`, and in a layer of experts those that it chooses.
///
/// On the way into them, a block has strips of the expert of rank `blockIdx.y`, which it finds for itself as that is
/// quicker than another kernel. On the way out, a strip is that strip of each chosen expert in turn, and the input is
/// their rows, times their shares, end to end. So the product is the weighted sum.
class OneToken {
 public:
  /// A lane converts eight neighbours.
  static constexpr int kQuadGap = 4;

  __device__ explicit OneToken(const Job& job) : job_(job), experts_(job.experts) {
    if (!is(Role::kOutOf)) return;
    wait_for_inputs();
    if (lane() < experts_.router.used) chosen()[lane()] = experts_.choices[blockIdx.z * experts_.router.used + lane()];
    __syncwarp();
  }

  __device__ static constexpr int tokens() { return 1; }
  __device__ static int result_row(int /*token*/) { return static_cast<int>(blockIdx.z * gridDim.y + blockIdx.y); }

  /// Whether the matrix is known only after `choose_matrix`, which runs while the input is converted.
  __device__ bool is_late() const { return is(Role::kInto); }
  __device__ void choose_matrix() const {
    chosen()[lane()].expert = rank_experts(experts_.router, blockIdx.z, blockIdx.y + 1);
  }
  __device__ int matrix() const { return is(Role::kInto) ? agreed(chosen()[blockIdx.y].expert) : 0; }

  __device__ bool gathers() const { return is(Role::kOutOf); }
  /// From the block's first strip of the first expert to one of its tiles.
  __device__ int64_t gathered(unsigned tile, int tile_bytes) const {
    const unsigned piece = experts_.across.divide(tile);
    const unsigned strip = experts_.used.divide(piece);
    return chosen()[piece - strip * experts_.used.value].expert * experts_.bytes +
           (tile - (piece - strip) * experts_.across.value) * tile_bytes;
  }

  __device__ Octet input(int /*token*/, int at) const {
    const Prologue& in = job_.prologue;
    if (!gathers()) return load_quads<kQuadGap>(in.x + blockIdx.z * in.width, at, in.width, 0);
    const unsigned slot = experts_.pitch.divide(at);
    return load_quads<kQuadGap>(in.x + (blockIdx.z * experts_.used.value + slot) * experts_.inner,
                                at - slot * experts_.pitch.value, at < in.width ? experts_.inner : 0, 0);
  }
  __device__ float input_factor(int at) const {
    return gathers() && at < job_.prologue.width ? chosen()[experts_.pitch.divide(at)].share : 1;
  }

  /// While the workers multiply, one block writes down the token's choices for the way out.
  __device__ void use_spare_time() const {
    if (!is(Role::kInto) || blockIdx.x != 0 || blockIdx.y != 0) return;
    const Choice choice = choose(experts_.router, blockIdx.z);
    if (lane() < experts_.router.used) experts_.choices[blockIdx.z * experts_.router.used + lane()] = choice;
  }

 private:
  __device__ bool is(Role role) const { return experts_.role == role; }
  __device__ static Choice* chosen() {
    __shared__ std::array<Choice, kWarp> choices;
    return choices.data();
  }

  const Job& job_;
  const Experts& experts_;
};

/// The tokens of a Projection, or those of group `blockIdx.y`, which use one expert.
class FewTokens {
 public:
  /// Each of a warp's loads takes whole lines of the cache, which is too small to keep their other halves.
  static constexpr int kQuadGap = kChunk / 2;

  __device__ explicit FewTokens(const Job& job) : job_(job), group_{0, static_cast<int>(job.prologue.tokens)} {
    if (!is_grouped()) return;
    wait_for_inputs();
    const Group group = job.experts.groups[blockIdx.y];
    if (lane() < kMostTokens) choices()[lane()] = job.experts.order[blockIdx.y * kMostTokens + lane()];
    group_ = {agreed(group.matrix), agreed(group.count)};
    __syncwarp();
  }

  __device__ int tokens() const { return group_.count; }
  __device__ int result_row(int token) const { return is_grouped() ? choices()[token] : token; }
  __device__ int matrix() const { return group_.matrix; }

  __device__ Octet input(int token, int at) const {
    const Prologue& in = job_.prologue;
    const int64_t row = is_grouped() ? job_.experts.used.divide(choices()[token]) : token;
    return load_quads<kQuadGap>(in.x + row * in.width, at, token < tokens() ? in.width : 0, 0);
  }

  __device__ static constexpr float input_factor(int /*at*/) { return 1; }
  __device__ static constexpr bool is_late() { return false; }
  __device__ static void choose_matrix() {}
  __device__ static constexpr bool gathers() { return false; }
  __device__ static constexpr int64_t gathered(unsigned /*tile*/, int /*tile_bytes*/) { return 0; }
  __device__ static void use_spare_time() {}

 private:
  __device__ bool is_grouped() const { return job_.experts.role == Role::kGrouped; }
  __device__ static int* choices() {
    __shared__ std::array<int, kMostTokens> of_group;
    return of_group.data();
  }

  const Job& job_;
  Group group_;
};

}  // namespace nybble::cuda::streaming
