// A warp chooses one token's experts.
#pragma once

#include "devices/cuda/experts/router.h"
#include "devices/cuda/kernel.cuh"
#include "graph/ops/sort.h"

namespace nybble::cuda {

/// Each round takes the greatest key that is left, and of equal ones the first.
template <int held>
__device__ int rank_experts(const volatile float* scores, int experts, int count) {
  const unsigned lane = threadIdx.x % kWarp;
  std::array<uint32_t, held> keys;  // No score has the key zero.
#pragma unroll
  for (int i = 0; i < held; ++i) keys[i] = __float_as_uint(scores[min(i * kWarp + lane, experts - 1)]);
#pragma unroll
  for (int i = 0; i < held; ++i) keys[i] = i * kWarp + lane < experts ? sort_key(__uint_as_float(keys[i])) : 0;
  unsigned own = 0;
#pragma unroll 1
  for (int round = 0; round < count; ++round) {
    uint32_t best = 0;
#pragma unroll
    for (int i = 0; i < held; ++i) best = max(best, keys[i]);
    best = __reduce_max_sync(kAllLanes, best);
    unsigned first = ~0U;
#pragma unroll
    for (int i = held - 1; i >= 0; --i) first = keys[i] == best ? i * kWarp + lane : first;
    first = __reduce_min_sync(kAllLanes, first);
#pragma unroll
    for (int i = 0; i < held; ++i) keys[i] = first == i * kWarp + lane ? 0 : keys[i];
    own = lane == round ? first : own;
  }
  return static_cast<int>(own);
}

/// Gives each of the first `count` lanes the expert of that rank. The scores are read past the first-level cache, so
/// this may come before `wait_for_inputs` if the kernel that wrote them is known to have finished.
__device__ inline int rank_experts(const Router& router, int64_t token, int count) {
  constexpr int kUsual = 4;
  const float* scores = router.scores + token * router.experts;
  return router.experts <= kUsual * kWarp ? rank_experts<kUsual>(scores, router.experts, count)
                                          : rank_experts<Router::kMostExperts / kWarp>(scores, router.experts, count);
}

/// The same for all that are used, with their shares.
__device__ inline Choice choose(const Router& router, int64_t token) {
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const volatile float* scores = router.scores + token * router.experts;
  const int expert = rank_experts(router, token, router.used);
  const float score = scores[expert];
  const float greatest = __shfl_sync(kAllLanes, score, 0);
  const float odds = lane < router.used ? __expf(score - greatest) : 0;
  float total = router.normalizes ? odds : 0;
  for (int i = lane; !router.normalizes && i < router.experts; i += kWarp) total += __expf(scores[i] - greatest);
  return {expert, odds / across_lanes(total, Sum{})};
}

}  // namespace nybble::cuda
