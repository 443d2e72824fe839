// The instructions that only the kernel for decoding uses.
#pragma once

#include "devices/cuda/ptx.cuh"

namespace nybble::cuda::attention::decode {

/// (word & mask) ^ flip in one instruction, which the compiler does not choose when both are constants.
__device__ inline uint32_t and_xor(uint32_t word, uint32_t mask, uint32_t flip) {
  asm("lop3.b32 %0, %0, %1, %2, 0x6a;" : "+r"(word) : "r"(mask), "r"(flip));
  return word;
}

/// An 8 x 8 matrix of halves, of which lane 4g + t has columns 2t and 2t + 1 of row g, transposed.
__device__ inline Pair transpose_matrix(Pair pair) {
  asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(pair));
  return pair;
}

/// Starts filling 16 bytes of shared memory, if `is_wanted`: from `from` if `is_read`, and otherwise with zeros. It
/// takes half the instructions of `start_copy`, and no branch.
__device__ inline void start_filling(uint32_t to, const void* from, bool is_read, bool is_wanted) {
  asm volatile(
      "{ .reg .pred clears, goes; setp.eq.u32 clears, %2, 0; setp.ne.u32 goes, %3, 0;"
      "  @goes cp.async.cg.shared.global [%0], [%1], 16, clears; }" ::"r"(to),
      "l"(from), "r"(static_cast<uint32_t>(is_read)), "r"(static_cast<uint32_t>(is_wanted))
      : "memory");
}

/// Keeps the compiler from working out an address later than this.
template <class T>
__device__ T* pinned(T* address) {
  asm volatile("" : "+l"(address));
  __builtin_assume(__isGlobal(address));
  return address;
}

/// For words that one block writes while another waits for them. Each word is whole, but they may arrive in any order.
__device__ inline void store_for_all(uint4* to, const uint4& words) {
  asm volatile("st.relaxed.gpu.global.v4.u32 [%0], {%1,%2,%3,%4};" ::"l"(to), "r"(words.x), "r"(words.y), "r"(words.z),
               "r"(words.w)
               : "memory");
}
__device__ inline uint4 load_latest(const uint4* from) {
  uint4 words;
  asm volatile("ld.relaxed.gpu.global.v4.u32 {%0,%1,%2,%3}, [%4];"
               : "=r"(words.x), "=r"(words.y), "=r"(words.z), "=r"(words.w)
               : "l"(from)
               : "memory");
  return words;
}

}  // namespace nybble::cuda::attention::decode
