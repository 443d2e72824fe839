// How a warp multiplies by a strip of 16 keys or values that lies in shared memory as the cache holds it.
//
// The strip is the tensor cores' large operand, and up to eight rows are the columns of the other. So lane 4g + t gets
// the results of rows 2t and 2t + 1: with keys g and g + 8, or with two of every 16 elements of the values.
#pragma once

#include "devices/cuda/attention/decode/instructions.cuh"
#include "devices/cuda/attention/decode/job.h"
#include "devices/cuda/elements.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda::attention::decode {

__device__ inline int lane() { return static_cast<int>(threadIdx.x % kWarp); }

/// A strip's shares, times a factor for each key, turned from the layout of a result into that of the small operand.
struct Shares {
  Pair upper;
  Pair lower;

  __device__ Shares(const Sums& shares, float upper_factor, float lower_factor)
      : upper(transpose_matrix(to_pair(shares[0] * upper_factor, shares[1] * upper_factor))),
        lower(transpose_matrix(to_pair(shares[2] * lower_factor, shares[3] * lower_factor))) {}
};

template <int size>
class HalfStrip {
 public:
  static constexpr Form kForm{Type::F16, size};
  static constexpr int kSteps = size / 16;

  /// Where a key's 16-byte unit goes.
  __device__ static int offset(int key, int unit) { return octet_offset(kStripKeys, key, unit); }
  /// The same unit's place for a later key, if `keys` shares no bit with the number of the first.
  __device__ static uint32_t keys_further(uint32_t place, int keys) { return (place ^ keys % 8 * 16) + keys * 128; }
  /// Which of a step's 16 elements of a query lanes 4g + t take as their i-th.
  __device__ static int query_element(int t, int i) { return 2 * t + i % 2 + i / 2 * 8; }
  /// Which of a step's 16 elements of the values the lane's upper or lower sums are of.
  __device__ static int value_element(int half) { return lane() / 4 + half * 8; }

  __device__ explicit HalfStrip(const std::byte* data) : address_(shared_address(data)) {}

  /// `queries` is the lane's part of the first step, and those of the others lie four apart.
  __device__ Sums products(const uint2* queries) const {
    std::array<Sums, 2> sums{};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const uint2 query = queries[step * 4];
      multiply_add(sums[step % 2], load_matrices(at(lane() % 16, lane() / 16, step)), query.x, query.y);
    }
    return {sums[0][0] + sums[1][0], sums[0][1] + sums[1][1], sums[0][2] + sums[1][2], sums[0][3] + sums[1][3]};
  }

  __device__ static float2 boosts() { return {}; }

  __device__ void add_values(std::array<Sums, kSteps>& sums, const Sums& shares) const {
    const Shares by(shares, 1, 1);
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      multiply_add(sums[step], load_matrices<true>(at(lane() / 16 * 8 + lane() % 8, lane() / 8 % 2, step)), by.upper,
                   by.lower);
    }
  }

 private:
  /// The address of unit + 2 * step, in a form whose constants the compiler can fold.
  __device__ uint32_t at(int key, int unit, int step) const {
    return address_ + (offset(key, unit) ^ step % 4 * 32) + step / 4 * kStripKeys * 128;
  }

  uint32_t address_;
};

/// The codes are multiplied as they are, and the blocks' scales go on the products or the shares.
template <class F, int size>
class BlockStrip {
 public:
  static constexpr Form kForm{F::kType, size};
  static constexpr int kSteps = size / 16;

  __device__ static int offset(int key, int unit) { return key * kPitch + unit * 16; }
  __device__ static uint32_t keys_further(uint32_t place, int keys) { return place + keys * kPitch; }
  __device__ static int query_element(int t, int i) { return 4 * t + i % 2 * 2 + i / 2; }
  __device__ static int value_element(int half) { return lane() / 4 * 2 + half; }

  __device__ explicit BlockStrip(const std::byte* data) : data_(data) {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const auto* scale = reinterpret_cast<const half*>(data + lane() / 4 * kPitch + block * F::kBytes);
      scales_[block] = {__half2float(scale[0]), __half2float(scale[8 * kPitch / 2])};
    }
  }

  __device__ Sums products(const uint2* queries) const {
    Sums all{};
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const std::byte* own = data_ + lane() / 4 * kPitch + block * F::kBytes + lane() % 4 * 4;
      const Codes upper = codes(own, 2);
      const Codes lower = codes(own + 8 * kPitch, 2);
      Sums sums{};
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        const uint2 query = queries[(2 * block + i) * 4];
        multiply_add(sums, {upper[2 * i], lower[2 * i], upper[2 * i + 1], lower[2 * i + 1]}, query.x, query.y);
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) all[i] += sums[i] * (i < 2 ? scales_[block].x : scales_[block].y);
    }
    return all;
  }

  /// By how many powers of two the shares of the lane's keys grow at most, before they become F16.
  __device__ float2 boosts() const {
    float2 largest = {0x1p-24F, 0x1p-24F};
    for (const float2& scale : scales_) largest = {fmaxf(largest.x, fabsf(scale.x)), fmaxf(largest.y, fabsf(scale.y))};
    return {__log2f(largest.x), __log2f(largest.y)};
  }

  __device__ void add_values(std::array<Sums, kSteps>& sums, const Sums& shares) const {
#pragma unroll
    for (int block = 0; block < kBlocks; ++block) {
      const std::byte* own = data_ + lane() % 4 * 2 * kPitch + block * F::kBytes + lane() / 4 * 2;
      const Codes early = codes(own, kPitch);
      const Codes late = codes(own + 8 * kPitch, kPitch);
      const Shares by(shares, scales_[block].x, scales_[block].y);
#pragma unroll
      for (int i = 0; i < 2; ++i) {
        multiply_add(sums[2 * block + i], {early[2 * i], early[2 * i + 1], late[2 * i], late[2 * i + 1]}, by.upper,
                     by.lower);
      }
    }
  }

 private:
  static_assert(F::kType == Type::Q8_0 || F::kType == Type::Q4_0);
  static constexpr int kBlocks = size / F::kWeights;
  static constexpr int kPitch = kForm.pitch();

  using Codes = std::array<Pair, 4>;

  /// Elements j, j + 1, j + 16 and j + 17 of the block that starts j bytes before `from`, each paired with the one that
  /// lies `apart` bytes further.
  __device__ static Codes codes(const std::byte* from, int apart) {
    const auto word = [&](int at) {
      const auto two_bytes = [&](int first) { return *reinterpret_cast<const uint16_t*>(from + 2 + first); };
      return __byte_perm(two_bytes(at), two_bytes(at + apart), 0x5410);
    };
    if constexpr (F::kType == Type::Q8_0) {
      const uint32_t low = word(0);
      const uint32_t high = word(16);
      return {number<0xff, 0>(low), number<0xff, 0>(low >> 8), number<0xff, 0>(high), number<0xff, 0>(high >> 8)};
    } else {
      const uint32_t both = word(0);
      return {number<0xf, 0>(both), number<0xf, 0>(both >> 8), number<0xf, 4>(both), number<0xf, 4>(both >> 8)};
    }
  }

  /// Puts each half's code under the exponent at which its lowest bit is worth one, and takes away the rest.
  template <uint32_t mask, int shift>
  __device__ static Pair number(uint32_t word) {
    constexpr uint32_t kBoth = 0x10001;
    constexpr uint32_t kExponent = (25 - shift) << 10;
    constexpr uint32_t kFlip = F::kType == Type::Q8_0 ? 0x80 : 0;
    const Pair raised = and_xor(word, (mask << shift) * kBoth, (kExponent | kFlip) * kBoth);
    return as_pair(__hsub2(as_half2(raised), as_half2((kExponent | F::kZero << shift) * kBoth)));
  }

  const std::byte* data_;
  std::array<float2, kBlocks> scales_;  ///< Of keys g and g + 8.
};

}  // namespace nybble::cuda::attention::decode
