// Hopper's products for four warps at once, which read their operands from shared memory by themselves.
#pragma once

#include "devices/cuda/ptx.cuh"

namespace nybble::cuda {

#ifdef __CUDA_ARCH_FEAT_SM90_ALL
inline constexpr bool kHasWarpgroups = true;
#else
inline constexpr bool kHasWarpgroups = false;
#endif

/// A matrix of halves in shared memory is kept in panels of 64 columns, from a multiple of this many bytes on.
inline constexpr int kPanelAlignment = 1024;

/// Where a matrix of `rows` rows keeps eight elements of one. Each row shuffles its octets, so that any eight rows use
/// different banks.
constexpr int octet_offset(int rows, int row, int octet) {
  return (octet / 8 * rows + row) * 128 + ((octet ^ row) & 7) * 16;
}

/// A warp's share of a 64 x 64 result: its 16 rows, eight columns at a time.
using Square = std::array<Sums, 8>;

namespace warpgroup {

/// Makes what the thread wrote to shared memory visible to the products that follow the next barrier.
__device__ inline void publish() {
  if constexpr (kHasWarpgroups) asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

// The rest is only for code under `if constexpr (kHasWarpgroups)`.

/// Names the part of a panel that starts at `address`.
__device__ inline uint64_t describe(uint32_t address) {
  constexpr uint64_t kEightRows = 8 * 128 / 16;
  constexpr uint64_t kShuffledOctets = 1;
  return kShuffledOctets << 62 | kEightRows << 32 | kEightRows << 16 | address >> 4;
}

/// Comes between any other use of the registers and the products.
__device__ inline void begin() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

/// Waits for the products. `settle` has to follow for each of their results.
__device__ inline void end() {
  asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" ::: "memory");
}

/// Keeps the compiler from moving a use of the sums across this point.
__device__ inline void settle(Square& sums) {
#pragma unroll
  for (int i = 0; i < 32; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

#define NYBBLE_FOUR(sums) "+f"((sums)[0]), "+f"((sums)[1]), "+f"((sums)[2]), "+f"((sums)[3])
#define NYBBLE_SQUARE(s)                                                                                   \
  NYBBLE_FOUR((s)[0]), NYBBLE_FOUR((s)[1]), NYBBLE_FOUR((s)[2]), NYBBLE_FOUR((s)[3]), NYBBLE_FOUR((s)[4]), \
      NYBBLE_FOUR((s)[5]), NYBBLE_FOUR((s)[6]), NYBBLE_FOUR((s)[7])
#define NYBBLE_PRODUCT                                                                                         \
  "wgmma.mma_async.sync.aligned.m64n64k16.f32.f16.f16 {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15," \
  "%16,%17,%18,%19,%20,%21,%22,%23,%24,%25,%26,%27,%28,%29,%30,%31},"

/// sums += a [64 x 16] times the transpose of b [64 x 16].
__device__ inline void add_transposed_product(Square& sums, uint64_t a, uint64_t b) {
  asm volatile(NYBBLE_PRODUCT "%32, %33, 1, 1, 1, 0, 0;" : NYBBLE_SQUARE(sums) : "l"(a), "l"(b));
}

/// sums += a [64 x 16] times b [16 x 64]. Each warp gives its rows of `a` as it would to `multiply_add`.
__device__ inline void add_product(Square& sums, const std::array<Pair, 4>& a, uint64_t b) {
  asm volatile(NYBBLE_PRODUCT "{%32,%33,%34,%35}, %36, 1, 1, 1, 1;"
               : NYBBLE_SQUARE(sums)
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b));
}

#undef NYBBLE_PRODUCT
#undef NYBBLE_SQUARE
#undef NYBBLE_FOUR

}  // namespace warpgroup
}  // namespace nybble::cuda
