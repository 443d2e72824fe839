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

/// The launch's shared memory from the first such multiple on. The launch has to ask for that much more.
__device__ inline std::byte* aligned_panels() {
  return shared_memory() + (0 - shared_address(shared_memory())) % kPanelAlignment;
}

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

/// Names the part of a panel that starts at `address`. Each eight rows start `pitch` bytes after those before.
template <int pitch = 8 * 128>
__device__ uint64_t describe(uint32_t address) {
  constexpr uint64_t kEightRows = pitch / 16;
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
template <size_t count>
__device__ void settle(std::array<Sums, count>& sums) {
#pragma unroll
  for (size_t i = 0; i < 4 * count; ++i) asm volatile("" : "+f"(sums[i / 4][i % 4])::"memory");
}

// An instruction names each of its sums, and its other operands come after them.
#define NYBBLE_4(s, i) "+f"((s)[i][0]), "+f"((s)[i][1]), "+f"((s)[i][2]), "+f"((s)[i][3])
#define NYBBLE_16(s, i) NYBBLE_4(s, i), NYBBLE_4(s, (i) + 1), NYBBLE_4(s, (i) + 2), NYBBLE_4(s, (i) + 3)
#define NYBBLE_32(s, i) NYBBLE_16(s, i), NYBBLE_16(s, (i) + 4)
#define NYBBLE_NAMES_8 "%0,%1,%2,%3"
#define NYBBLE_NAMES_16 NYBBLE_NAMES_8 ",%4,%5,%6,%7"
#define NYBBLE_NAMES_24 NYBBLE_NAMES_16 ",%8,%9,%10,%11"
#define NYBBLE_NAMES_32 NYBBLE_NAMES_24 ",%12,%13,%14,%15"
#define NYBBLE_NAMES_40 NYBBLE_NAMES_32 ",%16,%17,%18,%19"
#define NYBBLE_NAMES_48 NYBBLE_NAMES_40 ",%20,%21,%22,%23"
#define NYBBLE_NAMES_56 NYBBLE_NAMES_48 ",%24,%25,%26,%27"
#define NYBBLE_NAMES_64 NYBBLE_NAMES_56 ",%28,%29,%30,%31"
#define NYBBLE_NAMES_72 NYBBLE_NAMES_64 ",%32,%33,%34,%35"
#define NYBBLE_NAMES_80 NYBBLE_NAMES_72 ",%36,%37,%38,%39"
#define NYBBLE_NAMES_88 NYBBLE_NAMES_80 ",%40,%41,%42,%43"
#define NYBBLE_NAMES_96 NYBBLE_NAMES_88 ",%44,%45,%46,%47"
#define NYBBLE_NAMES_104 NYBBLE_NAMES_96 ",%48,%49,%50,%51"
#define NYBBLE_NAMES_112 NYBBLE_NAMES_104 ",%52,%53,%54,%55"
#define NYBBLE_NAMES_120 NYBBLE_NAMES_112 ",%56,%57,%58,%59"
#define NYBBLE_NAMES_128 NYBBLE_NAMES_120 ",%60,%61,%62,%63"
#define NYBBLE_PRODUCT(columns) \
  "wgmma.mma_async.sync.aligned.m64n" #columns "k16.f32.f16.f16 {" NYBBLE_NAMES_##columns "},"
#define NYBBLE_OPERANDS(a, b) "r"((a)[0]), "r"((a)[1]), "r"((a)[2]), "r"((a)[3]), "l"(b)

/// sums += a [64 x 16] times the transpose of b [64 x 16].
__device__ inline void add_transposed_product(Square& sums, uint64_t a, uint64_t b) {
  asm volatile(NYBBLE_PRODUCT(64) "%32, %33, 1, 1, 1, 0, 0;" : NYBBLE_32(sums, 0) : "l"(a), "l"(b));
}

/// The same with b [columns x 16], for the first `columns` sums. Each warp gives its rows of `a` as it would to
/// `multiply_add`.
template <int columns>
__device__ void add_transposed_product(std::array<Sums, 16>& sums, const std::array<Pair, 4>& a, uint64_t b) {
  static_assert(columns % 8 == 0 && columns <= 128);
#define NYBBLE_IF(n)                                                   \
  if constexpr (columns == (n))                                        \
  asm volatile(NYBBLE_PRODUCT(n) "{%64,%65,%66,%67}, %68, 1, 1, 1, 0;" \
               : NYBBLE_32(sums, 0), NYBBLE_32(sums, 8)                \
               : NYBBLE_OPERANDS(a, b))
  // clang-format off
  NYBBLE_IF(8); NYBBLE_IF(16); NYBBLE_IF(24); NYBBLE_IF(32); NYBBLE_IF(40); NYBBLE_IF(48); NYBBLE_IF(56); NYBBLE_IF(64);
  NYBBLE_IF(72); NYBBLE_IF(80); NYBBLE_IF(88); NYBBLE_IF(96); NYBBLE_IF(104); NYBBLE_IF(112); NYBBLE_IF(120);
  NYBBLE_IF(128);
  // clang-format on
}

/// sums += a [64 x 16] times b [16 x 64].
__device__ inline void add_product(Square& sums, const std::array<Pair, 4>& a, uint64_t b) {
  asm volatile(NYBBLE_PRODUCT(64) "{%32,%33,%34,%35}, %36, 1, 1, 1, 1;" : NYBBLE_32(sums, 0) : NYBBLE_OPERANDS(a, b));
}

}  // namespace warpgroup
}  // namespace nybble::cuda
