// What comes before and after the products of a Projection, four elements at a time.
#pragma once

#include "devices/cuda/elements.cuh"
#include "devices/cuda/ptx.cuh"
#include "devices/cuda/stages.h"

namespace nybble::cuda {

using Quad = std::array<float, 4>;
using Octet = std::array<float, 8>;

template <class T>
__device__ bool is_whole_quad(const T* row, int64_t at, int64_t size) {
  return at + 4 <= size && reinterpret_cast<uintptr_t>(row + at) % (4 * sizeof(T)) == 0;
}

/// Elements `at` to `at + 3` of a row. Those past its end, and all of a row that is absent, are `otherwise`.
__device__ inline Quad load_quad(const float* row, int64_t at, int64_t size, float otherwise = 0) {
  Quad quad = {otherwise, otherwise, otherwise, otherwise};
  if (row == nullptr) return quad;
  if (is_whole_quad(row, at, size)) {
    const float4 whole = *reinterpret_cast<const float4*>(row + at);
    return {whole.x, whole.y, whole.z, whole.w};
  }
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    if (at + i < size) quad[i] = row[at + i];
  }
  return quad;
}

__device__ inline float largest_magnitude(const Quad& x) {
  return fmaxf(fmaxf(fabsf(x[0]), fabsf(x[1])), fmaxf(fabsf(x[2]), fabsf(x[3])));
}
__device__ inline float sum_of_squares(const Quad& x) { return x[0] * x[0] + x[1] * x[1] + x[2] * x[2] + x[3] * x[3]; }
__device__ inline uint2 to_halves(const Quad& x, float factor) {
  return {to_pair(x[0] * factor, x[1] * factor), to_pair(x[2] * factor, x[3] * factor)};
}

__device__ inline float largest_magnitude(const Octet& x) {
  return fmaxf(largest_magnitude(Quad{x[0], x[1], x[2], x[3]}), largest_magnitude(Quad{x[4], x[5], x[6], x[7]}));
}
__device__ inline uint4 to_halves(const Octet& x, float factor) {
  const uint2 low = to_halves(Quad{x[0], x[1], x[2], x[3]}, factor);
  const uint2 high = to_halves(Quad{x[4], x[5], x[6], x[7]}, factor);
  return {low.x, low.y, high.x, high.y};
}

/// Out of line, because the whole table of functions is large and this is the rare path.
__device__ __noinline__ inline Quad apply_rare(Scalar scalar, Quad x) {
#pragma unroll 1
  for (int i = 0; i < 4; ++i) x = {x[1], x[2], x[3], scalar(x[0])};
  return x;
}

/// Finishes four consecutive outputs, from `first` on, of `count` tokens at a time. Each stage is one test and then
/// runs for all the tokens, so that their loads are under way together.
template <int count>
class Finisher {
 public:
  using Quads = std::array<Quad, count>;

  __device__ Finisher(const Epilogue& epilogue, int64_t first)
      : first_(first),
        bias_(load_quad(epilogue.bias, first, epilogue.outputs)),
        multiplier_bias_(load_quad(epilogue.multiplier_bias, first, epilogue.outputs)),
        pair_(epilogue.cos != nullptr ? static_cast<int>(static_cast<unsigned>(first) % epilogue.head_size / 2) : 0) {}

  /// Loads all that it needs but the products. A token may be repeated.
  __device__ void prepare(const Epilogue& epilogue, const std::array<int, count>& tokens) {
    each([&](int i) { rows_[i] = tokens[i]; });
    if (epilogue.residual != nullptr) {
      const auto row = [&](int i) { return epilogue.residual + tokens[i] * epilogue.outputs; };
      if (epilogue.is_in_quads)
        each([&](int i) { residuals_[i] = std::bit_cast<Quad>(*reinterpret_cast<const float4*>(row(i) + first_)); });
      else
        each([&](int i) { residuals_[i] = load_quad(row(i), first_, epilogue.outputs); });
    }
    if (epilogue.cos != nullptr) {
#pragma unroll
      for (int j = 0; j < 2; ++j) {
        const int pair = pair_ + j == epilogue.head_size / 2 ? 0 : pair_ + j;
        each([&](int i) {
          const int64_t at = int64_t{tokens[i]} * epilogue.pairs + pair;
          turns_[i][j] = pair < epilogue.pairs ? float2{epilogue.cos[at], epilogue.sin[at]} : float2{1, 0};
        });
      }
    }
    if (epilogue.rows) {
      const auto index = [&](int i) { return epilogue.rows.data + tokens[i] * epilogue.rows.strides[3]; };
      if (epilogue.rows.type == Type::I32)
        each([&](int i) { rows_[i] = load_index(Type::I32, index(i)); });
      else
        each([&](int i) { rows_[i] = load_index(Type::I64, index(i)); });
    }
  }

  /// `multipliers` is called only if the epilogue is gated.
  template <class Multipliers>
  __device__ void finish(const Epilogue& epilogue, Quads y, const Multipliers& multipliers) const {
    each_element([&](int i, int j) { y[i][j] += bias_[j]; });
    if (epilogue.is_activated && epilogue.activation.function == Function::kSilu) {
      const float rate = -epilogue.activation.constants[0];
      each_element([&](int i, int j) { y[i][j] = __fdividef(y[i][j], 1 + __expf(rate * y[i][j])); });
    } else if (epilogue.is_activated) {
      each([&](int i) { y[i] = apply_rare(epilogue.activation, y[i]); });
    }
    if (epilogue.is_gated) {
      const Quads factors = multipliers();
      each_element([&](int i, int j) { y[i][j] *= factors[i][j] + multiplier_bias_[j]; });
    }
    if (epilogue.cos != nullptr) {
      each([&](int i) {
        const auto [a, b] = turns_[i];
        y[i] = {y[i][0] * a.x - y[i][1] * a.y, y[i][0] * a.y + y[i][1] * a.x, y[i][2] * b.x - y[i][3] * b.y,
                y[i][2] * b.y + y[i][3] * b.x};
      });
    }
    if (epilogue.residual != nullptr) each_element([&](int i, int j) { y[i][j] += residuals_[i][j]; });
    store(epilogue, y);
  }

 private:
  template <class Action>
  __device__ __forceinline__ static void each(const Action& action) {
#pragma unroll
    for (int i = 0; i < count; ++i) action(i);
  }

  template <class Action>
  __device__ __forceinline__ static void each_element(const Action& action) {
#pragma unroll
    for (int i = 0; i < 4 * count; ++i) action(i / 4, i % 4);
  }

  __device__ void store(const Epilogue& epilogue, const Quads& y) const {
    if (epilogue.rows) {
      // A row that does not exist fails the run, so the others need not be written.
      int64_t worst = 0;
      each([&](int i) { worst = static_cast<uint64_t>(rows_[i]) > static_cast<uint64_t>(worst) ? rows_[i] : worst; });
      if (!check_index(epilogue.fault, "set_rows", worst, epilogue.result_rows)) return;
    }
    const auto at = [&](int i) { return rows_[i] * epilogue.outputs + first_; };
    if (epilogue.is_in_quads && epilogue.result_type == Type::F32) {
      each([&](int i) { *reinterpret_cast<float4*>(epilogue.result + at(i) * 4) = std::bit_cast<float4>(y[i]); });
    } else if (epilogue.is_in_quads && epilogue.result_type == Type::F16) {
      each([&](int i) { *reinterpret_cast<uint2*>(epilogue.result + at(i) * 2) = to_halves(y[i], 1); });
    } else {
      const int bytes = epilogue.result_type == Type::F32 ? 4 : 2;
      each([&](int i) {
        store_singly(epilogue.result_type, epilogue.result + at(i) * bytes, y[i], epilogue.outputs - first_);
      });
    }
  }

  __device__ __noinline__ static void store_singly(Type type, std::byte* to, Quad y, int64_t room) {
#pragma unroll
    for (int j = 0; j < 4; ++j) {
      if (j < room) store_number(type, to + j * (type == Type::F32 ? 4 : 2), y[j]);
    }
  }

  int64_t first_;
  Quad bias_;
  Quad multiplier_bias_;
  int pair_;
  std::array<int64_t, count> rows_;
  Quads residuals_;
  std::array<std::array<float2, 2>, count> turns_;
};

}  // namespace nybble::cuda
