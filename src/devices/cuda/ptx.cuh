// The instructions that CUDA C++ has no words for: tensor cores and copies that run by themselves.
#pragma once

#include <cuda_fp16.h>

#include <array>

#include "devices/cuda/kernel.cuh"

namespace nybble::cuda {

/// Two F16 numbers.
using Pair = uint32_t;

__device__ inline half2 as_half2(Pair pair) { return reinterpret_cast<const half2&>(pair); }
__device__ inline Pair as_pair(half2 halves) { return reinterpret_cast<const Pair&>(halves); }
__device__ inline Pair to_pair(float low, float high) { return as_pair(__floats2half2_rn(low, high)); }

/// 2^(exponent - 127).
__device__ inline float power_of_two(int exponent) { return __int_as_float(exponent << 23); }

/// The biased exponent of the power of two that brings `largest` just below 2^15 when it is divided by it.
/// The lower bound keeps 2^24 over that power a finite float.
__device__ inline int half_range_exponent(float largest) {
  return max(static_cast<int>(__float_as_uint(largest) >> 23) - 14, 27);
}
__device__ inline float inverse_power_of_two(int exponent) { return power_of_two(254 - exponent); }

/// Lane 4g + t's share of a 16 x 8 result: columns 2t and 2t + 1 of row g, then of row g + 8.
using Sums = std::array<float, 4>;

/// sums += a [16 x 16] times b [16 x 8]. The lane gives two pairs of row g (a0, a2), of row g + 8 (a1, a3) and of
/// column g.
__device__ inline void multiply_add(Sums& sums, const std::array<Pair, 4>& a, Pair b0, Pair b1) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

/// The same for unsigned bytes [16 x 32] times signed ones [32 x 8], four to a word.
__device__ inline void multiply_add(std::array<int, 4>& sums, const std::array<uint32_t, 4>& a, uint32_t b0,
                                    uint32_t b1) {
  asm("mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32 {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
      : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
      : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}

__device__ inline uint32_t shared_address(const void* pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

/// Four 8 x 8 matrices of halves from shared memory. Lane 8m + r gives the address of row r of matrix m.
template <bool transposed = false>
__device__ std::array<Pair, 4> load_matrices(uint32_t row) {
  std::array<Pair, 4> m;
  if constexpr (transposed) {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  } else {
    asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
                 : "=r"(m[0]), "=r"(m[1]), "=r"(m[2]), "=r"(m[3])
                 : "r"(row)
                 : "memory");
  }
  return m;
}

/// Starts copying up to 16 bytes to shared memory, with zeros for the rest. Both addresses are multiples of 16.
__device__ inline void start_copy(void* to, const void* from, int bytes = 16) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(shared_address(to)), "l"(from), "r"(bytes)
               : "memory");
}
/// Makes one group of the thread's copies since the last call.
__device__ inline void group_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }
/// Waits for all of the thread's groups but the last `pending`.
template <int pending>
__device__ void wait_for_copies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(pending) : "memory");
}

__device__ inline void prefetch(const void* address) { asm volatile("prefetch.global.L2 [%0];" ::"l"(address)); }

/// True in one lane of the warp. Unlike a test of the lane's number, it tells the compiler so.
__device__ inline bool is_elected() {
#if __CUDA_ARCH__ >= 900
  uint32_t elected = 0;
  asm volatile("{ .reg .pred p; elect.sync _|p, 0xffffffff; selp.u32 %0, 1, 0, p; }" : "=r"(elected));
  return elected != 0;
#else
  return threadIdx.x % kWarp == 0;
#endif
}

/// Waits until `threads` threads have come to barrier `number`, wherever they are in the code.
__device__ inline void meet(int number, int threads) {
  asm volatile("barrier.sync %0, %1;" ::"r"(number), "r"(threads) : "memory");
}

/// A place in a ring of buffers, and the parity of the lap.
struct Cursor {
  int index = 0;
  int parity = 0;

  __device__ void advance(int size) {
    if (++index == size) index = 0, parity ^= 1;
  }
};

/// Tells each time that a number of threads or copies have arrived. It takes eight bytes of shared memory, at
/// `address`.
struct Arrival {
  uint32_t address;

  /// One thread calls it. By default it counts the copies that `start` makes.
  __device__ void initialize(int count = kArrivals) const {
    asm volatile("mbarrier.init.shared.b64 [%0], %1;" ::"r"(address), "r"(count) : "memory");
  }

  __device__ void arrive() const {
    asm volatile("{ .reg .b64 state; mbarrier.arrive.shared.b64 state, [%0]; }" ::"r"(address) : "memory");
  }

  /// Arrives once all that the thread has given to `start_copy` is there.
  __device__ void arrive_after_copies() const {
    asm volatile("cp.async.mbarrier.arrive.noinc.shared.b64 [%0];" ::"r"(address) : "memory");
  }

  /// Comes between initializing any number of them and their first use.
  __device__ static void publish() {
#if __CUDA_ARCH__ >= 900
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
#endif
    __syncwarp();
  }

  /// A whole warp starts a copy, on Hopper's copy engine if there is one. Data that is read only once leaves the cache
  /// to what will be used again.
  __device__ void start(std::byte* to, const std::byte* from, int bytes, [[maybe_unused]] bool is_read_once) const {
#if __CUDA_ARCH__ >= 900
    if (!is_elected()) return;
    uint64_t policy = 0;
    if (is_read_once)
      asm("createpolicy.fractional.L2::evict_first.b64 %0, 1.0;" : "=l"(policy));
    else
      asm("createpolicy.fractional.L2::evict_normal.b64 %0, 1.0;" : "=l"(policy));
    asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], %1;" ::"r"(address), "r"(bytes) : "memory");
    asm volatile(
        "cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.L2::cache_hint [%0], [%1], %2, [%3], %4;" ::
            "r"(shared_address(to)),
        "l"(from), "r"(bytes), "r"(address), "l"(policy)
        : "memory");
#else
    for (int at = static_cast<int>(threadIdx.x % kWarp) * 16; at < bytes; at += kWarp * 16)
      start_copy(to + at, from + at);
    arrive_after_copies();
#endif
  }

  /// Waits for the time whose number, counting from zero, has this parity.
  __device__ void wait(int parity) const {
    for (uint32_t done = 0; done == 0;) {
#if __CUDA_ARCH__ >= 900
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
#else
      asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
#endif
                   : "=r"(done)
                   : "r"(address), "r"(parity)
                   : "memory");
    }
  }

#if __CUDA_ARCH__ >= 900
  static constexpr int kArrivals = 1;
#else
  static constexpr int kArrivals = kWarp;
#endif
};

}  // namespace nybble::cuda
