// What one working warp of attention does with its 16 rows. Lane 4g + t has rows g and g + 8.
#pragma once

#include <utility>

#include "devices/cuda/attention/softmax.cuh"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda::attention {

template <Form form>
class Warp {
 public:
  static constexpr int kKeys = form.is_wide ? kTileKeys : 16;
  using Scores = std::array<Sums, kKeys / 8>;

  /// `number` counts the working warps.
  __device__ explicit Warp(int number) : number_(number) {}

  __device__ int number() const { return number_; }

  /// Converts the warp's part of the first `count` rows, each divided by a power of two of its own. Later rows may stay
  /// as they are: nothing of theirs reaches the others.
  __device__ void load_queries(const Job& job, int count, Row* rows, std::byte* to) const {
    constexpr int kAtOnce = form.is_wide ? 8 : 1;
    const int size = static_cast<int>(job.query.sizes[3]);
    const int own = lane() * 4;
    const int end = form.is_wide ? min(count, first_row() + 16) : count;
#pragma unroll 1
    for (int first = form.is_wide ? first_row() : number_; first < end; first += form.is_wide ? kAtOnce : 4) {
      std::array<Quad, kAtOnce> quads;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) quads[i] = load_quad(rows[first + i].query, own, size);
#pragma unroll 1
      for (int i = 0; i < kAtOnce; ++i) {
        convert_query(job, rows[first + i], quads[0], first + i, to);
#pragma unroll
        for (int j = 1; j < kAtOnce; ++j) quads[j - 1] = quads[j];
      }
    }
  }

  __device__ void add_products(Scores& scores, uint32_t queries, uint32_t keys) const {
    if constexpr (form.is_wide && kHasWarpgroups) {
      const uint64_t own = warpgroup::describe(queries + number_ / 4 * 64 * 128);
      warpgroup::settle(scores);
      warpgroup::begin();
#pragma unroll
      for (int step = 0; step < form.chunk / 16; ++step) {
        warpgroup::add_transposed_product(scores, own + octet_offset(form.rows(), 0, 2 * step) / 16,
                                          warpgroup::describe(keys) + octet_offset(kTileKeys, 0, 2 * step) / 16);
      }
      warpgroup::end();
      warpgroup::settle(scores);
    } else {
#pragma unroll
      for (int step = 0; step < form.chunk / 16; ++step) {
        const auto q = load_matrices(queries + offset(form.rows(), first_row() + lane() % 16, lane() / 16, 0, step));
#pragma unroll
        for (int n = 0; n < kKeys / 16; ++n) {
          const auto k = load_matrices(
              keys + offset(kTileKeys, first_key() + lane() / 16 * 8 + lane() % 8, lane() / 8 % 2, n, step));
          multiply_add(scores[2 * n], q, k[0], k[1]);
          multiply_add(scores[2 * n + 1], q, k[2], k[3]);
        }
      }
    }
  }

  /// Turns one tile's products into shares, and brings the sums to the same top.
  __device__ void weigh(Scores& scores, const Job& job, const Row* rows, int first_key, bool is_special,
                        float key_scale) {
    std::array<float, 2> scales = {rows[row(0)].scale * key_scale, rows[row(1)].scale * key_scale};
    if (is_special) {
      adjust<0>(scores, job, rows[row(0)], first_key, scales[0]);
      adjust<1>(scores, job, rows[row(1)], first_key, scales[1]);
      scales = {1, 1};
    }
    const float upper = to_shares<0>(scores, scales[0] * kLog2E);
    const float lower = to_shares<1>(scores, scales[1] * kLog2E);
    if (__any_sync(kAllLanes, upper != 1 || lower != 1)) scale_sums(upper, lower);
  }

  __device__ void add_values(const Scores& shares, uint32_t values, float scale) {
    if (scale != value_scale_) {
      const float ratio = __fdividef(value_scale_, scale);
      scale_sums(ratio, ratio);
      value_scale_ = scale;
    }
    std::array<std::array<Pair, 4>, kKeys / 16> p;
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i)
      p[i / 4][i % 4] = to_pair(shares[i / 2][i % 2 * 2], shares[i / 2][i % 2 * 2 + 1]);
    if constexpr (form.is_wide && kHasWarpgroups) {
      for (Square& square : sums_) warpgroup::settle(square);
      warpgroup::begin();
#pragma unroll
      for (int i = 0; i < kKeys / 16 * kSquares; ++i) {
        warpgroup::add_product(
            sums_[i % kSquares], p[i / kSquares],
            warpgroup::describe(values) + octet_offset(kTileKeys, i / kSquares * 16, i % kSquares * 8) / 16);
      }
      warpgroup::end();
      for (Square& square : sums_) warpgroup::settle(square);
    } else {
#pragma unroll
      for (int i = 0; i < kKeys / 16 * kSquares * 4; ++i) {
        const int n = i / 4 / kSquares;
        const int step = i % (4 * kSquares);
        const auto v = load_matrices<true>(values + offset(kTileKeys, first_key() + lane() % 16, lane() / 16, n, step));
        multiply_add(sums_[step / 4][step % 4 * 2], p[n], v[0], v[1]);
        multiply_add(sums_[step / 4][step % 4 * 2 + 1], p[n], v[2], v[3]);
      }
    }
  }

  /// Gives each of its rows below `count` to the writer that `writer_for(row, running)` makes.
  template <class WriterFor>
  __device__ void write(int count, const WriterFor& writer_for) const {
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const Running running{running_[half].top, across_lanes<4>(running_[half].total, Sum{})};
      if (row(half) >= count) continue;
      auto writer = writer_for(row(half), running);
      writer.factor *= value_scale_;
      writer.template put<form.chunk / 8>(lane() % 4 * 2, 8, [&](int n) {
        return float2{sums_[n / 8][n % 8][2 * half], sums_[n / 8][n % 8][2 * half + 1]};
      });
    }
  }

 private:
  static constexpr int kSquares = form.chunk / 64;

  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
  __device__ int first_row() const { return form.is_wide ? number_ * 16 : 0; }
  __device__ int first_key() const { return form.is_wide ? 0 : number_ * kKeys; }
  __device__ int row(int half) const { return first_row() + half * 8 + lane() / 4; }

  /// octet_offset(rows, row + 16 * down, octet + 2 * across), in a form whose constants the compiler can fold.
  __device__ static int offset(int rows, int row, int octet, int down, int across) {
    return (octet_offset(rows, row, octet) ^ across % 4 * 32) + (across / 4 * rows + down * 16) * 128;
  }

  /// `first` is the lane's quad of the first chunk.
  __device__ static void convert_query(const Job& job, Row& row, const Quad& first, int index, std::byte* to) {
    const auto for_each_quad = [&](const auto& action) {
      action(lane() * 4, first);
#pragma unroll 1
      for (int at = (lane() + kWarp) * 4; at < job.key_chunks * form.chunk; at += kWarp * 4)
        action(at, load_quad(row.query, at, job.query.sizes[3]));
    };
    float largest = 0;
    for_each_quad([&](int /*at*/, const Quad& x) { largest = fmaxf(largest, largest_magnitude(x)); });
    const int exponent = half_range_exponent(__uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest))));
    if (lane() == 0) row.scale = power_of_two(exponent) * fabsf(job.scale);
    // The query takes the scale's sign, so that the largest product has the largest score.
    const float factor = copysignf(inverse_power_of_two(exponent), job.scale);
    for_each_quad([&](unsigned at, const Quad& x) {
      if (lane() * 4 < form.chunk)
        *reinterpret_cast<uint2*>(to + octet_offset(form.rows(), index, at / 8) + at % 8 * 2) = to_halves(x, factor);
    });
  }

  /// Calls `action(key within the lane's, score)` for the lane's scores of one row.
  template <int half, class Action>
  __device__ static void for_each_score(Scores& scores, const Action& action) {
#pragma unroll
    for (int i = 0; i < kKeys / 4; ++i) action(i / 2 * 8 + i % 2, scores[i / 2][2 * half + i % 2]);
  }

  /// From products to scores, with the cap, the range and the mask.
  template <int half>
  __device__ void adjust(Scores& scores, const Job& job, const Row& row, int first, float scale) const {
    first += first_key() + lane() % 4 * 2;
    if (const float cap = job.soft_cap; cap > 0) {
      for_each_score<half>(scores, [&](int /*key*/, float& score) { score = capped(score, scale, cap); });
      scale = 1;
    }
    const Range keys = {row.keys.begin - first, row.keys.end - first};
    for_each_score<half>(scores, [&](int key, float& score) { score = keys.holds(key) ? score * scale : kHidden; });
    if (row.mask == nullptr) return;
    const auto add_mask = [&](const auto* biases) {
      for_each_score<half>(scores, [&](int key, float& score) {
        score = with_bias(score, key < keys.end ? static_cast<float>(biases[key]) : 0, row.slope);
      });
    };
    job.mask.type == Type::F16 ? add_mask(reinterpret_cast<const __half*>(row.mask) + first)
                               : add_mask(reinterpret_cast<const float*>(row.mask) + first);
  }

  /// Gives what the row's earlier shares have to be multiplied by.
  template <int half>
  __device__ float to_shares(Scores& scores, float scale) {
    Running& running = running_[half];
    float largest = kHidden;
    for_each_score<half>(scores, [&](int /*key*/, float score) { largest = fmaxf(largest, score); });
    const float shrink = running.make_room_for(across_lanes<4>(largest, Max{}) * scale);
    for_each_score<half>(scores, [&](int /*key*/, float& score) { score = running.add(score, scale); });
    return shrink;
  }

  __device__ void scale_sums(float upper, float lower) {
#pragma unroll
    for (int i = 0; i < form.chunk / 2; ++i) sums_[i / 32][i / 4 % 8][i % 4] *= i % 4 < 2 ? upper : lower;
  }

  int number_;
  std::array<Square, kSquares> sums_{};
  std::array<Running, 2> running_{};
  float value_scale_ = 1;
};

}  // namespace nybble::cuda::attention
