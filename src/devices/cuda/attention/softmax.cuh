// The arithmetic of a softmax that sees its scores a few at a time.
#pragma once

#include <cfloat>

#include "devices/cuda/attention/view.cuh"

namespace nybble::cuda::attention {

__device__ inline float exp2_fast(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

/// cap * tanh(product * scale / cap).
__device__ inline float capped(float product, float scale, float cap) {
  return cap - __fdividef(2 * cap, 1 + exp2_fast(product * __fdividef(2 * kLog2E * scale, cap)));
}

__device__ inline float with_bias(float score, float bias, float slope) {
  return bias == kHidden ? kHidden : score + bias * slope;
}

/// The state of one row. Scores are in powers of two, and shares are 2^(score - top).
struct Running {
  // A new top lies this far below the largest score, so that small shares keep their precision in F16. It stays until a
  // share would near the end of that type's range, as moving it scales all the sums.
  static constexpr float kHeadroom = 8;
  static constexpr float kMostHeadroom = 15;

  float top = -FLT_MAX;
  float total = 0;

  __device__ bool is_passed_by(float score) const { return score - top > kMostHeadroom; }

  /// Gives what the earlier shares have to be multiplied by.
  __device__ float make_room_for(float score) {
    const float next = is_passed_by(score) ? score - kHeadroom : top;
    const float shrink = exp2_fast(top - next);
    *this = {next, total * shrink};
    return shrink;
  }

  /// Gives the share of the score `product * scale`.
  __device__ float add(float product, float scale) {
    const float share = exp2_fast(product * scale - top);
    total += share;
    return share;
  }

  __device__ float inverse_total(float sink) const {
    return total == 0 ? 0 : __fdividef(1, total + exp2_fast(sink - top));
  }
};

}  // namespace nybble::cuda::attention
