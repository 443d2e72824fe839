// How the loaders of attention bring one piece of a cache, of any type, to shared memory as F16.
#pragma once

#include "devices/cuda/attention/job.h"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda::attention {

__device__ inline void meet_loaders() { meet(1, kLoaders); }

/// The largest of the loaders' values, which are not negative. Another barrier has to come between calls.
__device__ inline float largest_of_loaders(float value) {
  __shared__ uint4 of_warps;
  static_assert(kLoaders == 4 * kWarp);
  const unsigned of_warp = __reduce_max_sync(kAllLanes, __float_as_uint(value));
  if (threadIdx.x % kWarp == 0) reinterpret_cast<unsigned*>(&of_warps)[threadIdx.x / kWarp] = of_warp;
  meet_loaders();
  return __uint_as_float(max(max(of_warps.x, of_warps.y), max(of_warps.z, of_warps.w)));
}

/// One chunk of a tile's keys or values, where the cache holds it.
struct Piece {
  const std::byte* first;  ///< The start of the chunk in the tile's first row.
  int64_t stride;
  uint64_t live;
  int size;  ///< The elements of a row that are in this chunk.
  int chunk;
};

/// A thread moves one octet of every so many keys. Those that are not live, or past the row's end, become zeros.
template <int chunk>
__device__ void start_piece(const Piece& piece, std::byte* to) {
  constexpr int kOctets = chunk / 8;
  const int octet = static_cast<int>(threadIdx.x) % kOctets;
  const int first_key = static_cast<int>(threadIdx.x) / kOctets;
  const uint64_t live = octet * 8 < piece.size ? piece.live >> first_key : 0;
  const std::byte* from = piece.first + first_key * piece.stride + octet * 16;
  to += octet_offset(kTileKeys, first_key, octet);
#pragma unroll
  for (int key = 0; key < kTileKeys; key += kLoaders / kOctets)
    start_copy(to + key * 128, from + key * piece.stride, (live >> key & 1) != 0 ? 16 : 0);
}

/// Brings a piece to the second-level cache. Two threads share a row.
__device__ inline void prefetch_piece(const Piece& piece, int row_bytes) {
  const unsigned key = threadIdx.x / 2;
  if ((piece.live >> key & 1) == 0) return;
#pragma unroll 1
  for (int at = static_cast<int>(threadIdx.x % 2) * 64; at < row_bytes; at += 128)
    prefetch(piece.first + key * piece.stride + at);
}

/// Rows of blocks wait this far apart to be decoded. It is an odd number of 16 bytes, which spreads them over the
/// banks.
constexpr int pitch_of(int chunk_bytes) { return (ceil_div(chunk_bytes + 14, 16) | 1) * 16; }

/// How far into its first 16 bytes a row starts.
__device__ inline int lead_of(const Piece& piece, int key) {
  return static_cast<int>((reinterpret_cast<uintptr_t>(piece.first) + key * piece.stride) % 16);
}

/// Starts copying a piece's blocks as they are, 16 aligned bytes to a thread.
__device__ inline void start_blocks(const Piece& piece, int row_bytes, int pitch, std::byte* to) {
  const int at = static_cast<int>(threadIdx.x) % 16 * 16;
  const int first_key = static_cast<int>(threadIdx.x) / 16;
#pragma unroll
  for (int key = first_key; key < first_key + kTileKeys; key += kLoaders / 16) {
    const int lead = lead_of(piece, key);
    if (const int bytes = min(lead + row_bytes - at, 16); bytes > 0 && (piece.live >> key & 1) != 0)
      start_copy(to + key * pitch + at, piece.first + key * piece.stride - lead + at, bytes);
  }
}

/// A block in registers.
template <class F>
struct HeldBlock {
  std::array<uint16_t, F::kBytes / 2> halves{};

  __device__ uint8_t operator[](int byte) const { return halves[byte / 2] >> byte % 2 * 8; }

  template <Field field, int index = 0>
  __device__ uint32_t number() const {
    constexpr Bits kBits = formats::locate<F>(field, index);
    return kBits.read(*this);
  }

  __device__ float step() const { return F::scale(number<Field::kScale>()); }
  __device__ float offset() const {
    constexpr int kZero = F::kFamily == formats::Family::kTable ? 128 : F::kZero;
    return formats::kHasMin<F> ? F::min_scale(number<Field::kMinScale>()) : step() * -kZero;
  }
  /// Two weights before their step and offset, times 2^-24: see fragments.cuh.
  template <int first>
  __device__ half2 codes() const {
    const uint32_t low = number<Field::kCode, first>();
    const uint32_t high = number<Field::kCode, first + 1>();
    if constexpr (F::kFamily == formats::Family::kTable)
      return as_half2(kTable<F>[low] + 128 | kTable<F>[high] + 128 << 16);
    return as_half2(low | high << 16);
  }
};

/// Turns the blocks that `start_blocks` copied into halves, in place. A thread takes two blocks.
template <class F>
__device__ int decode_blocks(const Piece& piece, std::byte* data) {
  static_assert(F::kWeights == 32 && F::kStep == 1);
  const int blocks = piece.chunk / F::kWeights;
  const int key = static_cast<int>(blocks == 2 ? threadIdx.x : threadIdx.x / 2);
  const int first = static_cast<int>(threadIdx.x) * 2 & (blocks - 1);
  std::array<HeldBlock<F>, 2> held;
  float largest = 0;
  unrolled<2>([&]<int i>() {
    if (key >= kTileKeys || (piece.live >> key & 1) == 0 || (first + i) * F::kWeights >= piece.size) return;
    held[i] = reinterpret_cast<const HeldBlock<F>*>(data + key * pitch_of(blocks * F::kBytes) +
                                                    lead_of(piece, key))[first + i];
    largest = fmaxf(largest, fmaxf(fabsf(held[i].step()) * 0x1p24F, fabsf(held[i].offset()) * 2));
  });
  const int exponent = half_range_exponent(largest_of_loaders(largest));
#pragma unroll 1
  for (int i = 0; key < kTileKeys && i < 2; ++i, held[0] = held[1]) {
    const half2 step = __float2half2_rn(held[0].step() * inverse_power_of_two(exponent - 24));
    const half2 offset = __float2half2_rn(held[0].offset() * inverse_power_of_two(exponent));
    unrolled<4>([&]<int octet>() {
      std::array<Pair, 4> pairs;
      unrolled<4>(
          [&]<int j>() { pairs[j] = as_pair(__hfma2(held[0].template codes<octet * 8 + 2 * j>(), step, offset)); });
      *reinterpret_cast<uint4*>(data + octet_offset(kTileKeys, key, (first + i) * 4 + octet)) = {pairs[0], pairs[1],
                                                                                                 pairs[2], pairs[3]};
    });
  }
  return exponent;
}

/// Reads a piece of any float type twice: for its largest magnitude, and to store it as halves.
__device__ inline int convert_floats(const Piece& piece, Type type, std::byte* to) {
  const int column = static_cast<int>(threadIdx.x) % piece.chunk;
  const auto for_each_element = [&](const auto& action) {
#pragma unroll 4
    for (int key = static_cast<int>(threadIdx.x) / piece.chunk; key < kTileKeys; key += kLoaders / piece.chunk) {
      const std::byte* from = piece.first + key * piece.stride + column * (type == Type::F32 ? 4 : 2);
      action(key, (piece.live >> key & 1) != 0 && column < piece.size ? load_number(type, from) : 0);
    }
  };
  float largest = 0;
  for_each_element([&](int /*key*/, float x) { largest = fmaxf(largest, fabsf(x)); });
  const int exponent = half_range_exponent(largest_of_loaders(largest));
  for_each_element([&](int key, float x) {
    reinterpret_cast<half*>(to + octet_offset(kTileKeys, key, column / 8))[column % 8] =
        __float2half_rn(x * inverse_power_of_two(exponent));
  });
  return exponent;
}

/// The loaders convert a piece to halves, and get the power of two that it was divided by.
__device__ __noinline__ inline float convert_piece(const Piece piece, Type type, std::byte* data) {
  int exponent = 0;
  meet_loaders();
  if (!formats::with_format<CacheFormats>(type,
                                          [&]<class F>(F /*format*/) { exponent = decode_blocks<F>(piece, data); }))
    exponent = convert_floats(piece, type, data);
  warpgroup::publish();
  // A piece of zeros has the least exponent. Bringing the sums to that would overflow them.
  return power_of_two(exponent == half_range_exponent(0) ? 127 : exponent);
}

}  // namespace nybble::cuda::attention
