// The products of a block's decoded weights with a group of tokens in shared memory.
#pragma once

#include "devices/cuda/batch/batch.h"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda {

using Accumulators = std::array<Sums, Batch::kMostTokens / 8>;

/// The warpgroups start their products in turn, so that one decodes while the others keep the tensor cores busy. When
/// the last has its turn, all have finished with the step before.
struct Turns {
  static constexpr int kCount = Batch::kWarps / 4;
  /// A turn is passed on with this many products of eight tokens to go, which last until the next has begun.
  static constexpr int kLead = 24;

  int own;

  __device__ void wait() const { asm volatile("bar.sync %0, 256;" ::"r"(own + 1) : "memory"); }
  __device__ void pass() const { asm volatile("bar.arrive %0, 256;" ::"r"(((own + 1) & (kCount - 1)) + 1) : "memory"); }
};

/// Consecutive slices of a group's tokens in shared memory.
struct Stage {
  uint32_t address;
  int slice_bytes;
  int eights;  ///< Of tokens.
};

inline constexpr int kProductsASlice = kSlice / 16;

__device__ __forceinline__ std::array<Pair, 4> operand(const Slice& weights, int product) {
  return {weights[0][2 * product], weights[1][2 * product], weights[0][2 * product + 1], weights[1][2 * product + 1]};
}

template <int eights, size_t depth>
__device__ __forceinline__ void multiply_together(Accumulators& sums, const std::array<Slice, depth>& weights,
                                                  const Stage& x, Turns turns) {
  constexpr int kProducts = depth * kProductsASlice;
  constexpr int kPassAt = std::max(kProducts - Turns::kLead / eights, 0);
  const uint64_t panels = warpgroup::describe<8 * Halves::kTokenBytes>(x.address);
  turns.wait();
  warpgroup::begin();
#pragma unroll
  for (int i = 0; i < kProducts; ++i) {
    const int slice = i / kProductsASlice;
    const int product = i % kProductsASlice;
    if (i == kPassAt) turns.pass();
    warpgroup::add_transposed_product<8 * eights>(
        sums, operand(weights[slice], product),
        panels + (slice * (x.slice_bytes >> 4) + octet_offset(8, 0, 2 * product) / 16));
  }
  warpgroup::end();
}

/// Without warpgroups, each warp loads the tokens for itself.
template <int most_eights>
__device__ __forceinline__ void multiply_apart(Accumulators& sums, const Slice& weights, uint32_t x, int eights) {
  const int lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll
  for (int first = 0; first < most_eights; first += 2) {
    if (first >= eights) break;
    // After the last eight there may be none, and then it is taken twice.
    const uint32_t rows = x + min(first + lane / 16, eights - 1) * 8 * Halves::kTokenBytes;
#pragma unroll
    for (int product = 0; product < kProductsASlice; ++product) {
      const auto b = load_matrices(rows + octet_offset(8, lane % 8, 2 * product + lane / 8 % 2));
      multiply_add(sums[first], operand(weights, product), b[0], b[1]);
      multiply_add(sums[first + 1], operand(weights, product), b[2], b[3]);
    }
  }
}

/// Adds `depth` slices of weights times those of the stage.
template <size_t depth>
__device__ __forceinline__ void multiply(Accumulators& sums, const std::array<Slice, depth>& weights, const Stage& x,
                                         Turns turns) {
  constexpr int kMostEights = Batch::most_tokens(depth) / 8;
  if constexpr (kHasWarpgroups) {
    warpgroup::settle(sums);
    with_constant<kMostEights>(x.eights - 1, [&]<int i>() { multiply_together<i + 1>(sums, weights, x, turns); });
    warpgroup::settle(sums);
  } else {
    turns.wait();
    turns.pass();
    unrolled<depth>(
        [&]<int i>() { multiply_apart<kMostEights>(sums, weights[i], x.address + i * x.slice_bytes, x.eights); });
  }
}

}  // namespace nybble::cuda
