// What every kernel uses.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/arithmetic.h"
#include "devices/cuda/fault.h"

namespace nybble::cuda {

inline constexpr int kWarp = 32;
inline constexpr unsigned kAllLanes = 0xffffffff;

__device__ inline int64_t thread_number() { return int64_t{blockIdx.x} * blockDim.x + threadIdx.x; }

/// Lets the next kernel start. It will wait by itself for this one's results.
__device__ inline void allow_next_kernel() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
#endif
}

/// Returns when all earlier kernels have finished. Every kernel calls it before it writes any memory, or reads any but
/// constants and the plan's inputs. For the same reason no kernel reads activations through `__restrict__` or `__ldg`,
/// which let the compiler move a load above this call.
__device__ inline void wait_for_inputs() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

/// The first line of a kernel that has nothing to do in advance.
__device__ inline void begin_kernel() {
  allow_next_kernel();
  wait_for_inputs();
}

/// Whether `index` is below `size`. If not, the run fails in the operation's name.
template <size_t length>
__device__ bool check_index(Fault* fault, const char (&operation)[length], int64_t index,
                            int64_t size) {  // NOLINT(*-c-arrays)
  static_assert(length <= sizeof fault->operation);
  if (index >= 0 && index < size) return true;
  fault->index = index;
  fault->size = size;
#pragma unroll 1
  for (size_t i = 0; i < length; ++i) fault->operation[i] = operation[i];
  return false;
}

struct Sum {
  template <class T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Max {
  __device__ float operator()(float a, float b) const { return fmaxf(a, b); }
};

/// Combines a value over each aligned run of `lanes` lanes, and gives all of them the result.
template <int lanes = kWarp, class T, class Combine>
__device__ T across_lanes(T value, Combine combine) {
#pragma unroll
  for (int distance = 1; distance < lanes; distance *= 2)
    value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
  return value;
}

/// The same over a one-dimensional block of whole warps.
template <class T, class Combine>
__device__ T across_block(T value, Combine combine) {
  __shared__ std::array<T, kWarp> of_warp;
  value = across_lanes(value, combine);
  __syncthreads();
  if (threadIdx.x % kWarp == 0) of_warp[threadIdx.x / kWarp] = value;
  __syncthreads();
  value = of_warp[0];
  for (unsigned warp = 1; warp < blockDim.x / kWarp; ++warp) value = combine(value, of_warp[warp]);
  return value;
}

/// The shared memory that the launch asked for.
__device__ inline std::byte* shared_memory() {
  extern __shared__ __align__(128) std::byte memory[];  // NOLINT(*-c-arrays)
  return memory;
}

}  // namespace nybble::cuda
