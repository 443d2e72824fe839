// What comes before and after the products of a Projection, four elements at a time.
#pragma once

#include "devices/cuda/elements.cuh"
#include "devices/cuda/ptx.cuh"
#include "devices/cuda/stages.h"

namespace nybble::cuda {

using Quad = std::array<float, 4>;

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

/// Out of line, because the whole table of functions is large and this is the rare path.
__device__ __noinline__ inline float apply_rare(Scalar scalar, float x) { return scalar(x); }

/// Finishes four consecutive outputs of one token. Making one loads all that it needs but the products, so that the
/// loads can be under way while the products are computed.
class Finisher {
 public:
  Finisher() = default;

  __device__ Finisher(const Epilogue& epilogue, int64_t token, int64_t first) : first_(first), row_(token) {
    const int64_t size = epilogue.outputs;
    bias_ = load_quad(epilogue.bias, first, size);
    multiplier_bias_ = load_quad(epilogue.multiplier_bias, first, size);
    residual_ = load_quad(epilogue.residual != nullptr ? epilogue.residual + token * size : nullptr, first, size);
    if (epilogue.rows) row_ = load_index(epilogue.rows.type, epilogue.rows.data + token * epilogue.rows.strides[3]);
    if (epilogue.cos == nullptr) return;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const int pair = static_cast<unsigned>(first + 2 * i) % epilogue.head_size / 2;
      const int64_t at = token * epilogue.pairs + pair;
      turns_[i] = pair < epilogue.pairs ? float2{epilogue.cos[at], epilogue.sin[at]} : float2{1, 0};
    }
  }

  /// `multiplier` counts only if the epilogue is gated.
  __device__ void operator()(const Epilogue& epilogue, Quad y, const Quad& multiplier) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      y[i] = activate(epilogue, y[i] + bias_[i]);
      if (epilogue.is_gated) y[i] *= multiplier[i] + multiplier_bias_[i];
    }
    if (epilogue.cos != nullptr) {
      y = {y[0] * turns_[0].x - y[1] * turns_[0].y, y[0] * turns_[0].y + y[1] * turns_[0].x,
           y[2] * turns_[1].x - y[3] * turns_[1].y, y[2] * turns_[1].y + y[3] * turns_[1].x};
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) y[i] += residual_[i];
    if (!epilogue.rows || check_index(epilogue.fault, "set_rows", row_, epilogue.result_rows)) store(epilogue, y);
  }

 private:
  __device__ static float activate(const Epilogue& epilogue, float x) {
    if (!epilogue.is_activated) return x;
    const Scalar& scalar = epilogue.activation;
    return scalar.function == Function::kSilu ? __fdividef(x, 1 + __expf(-scalar.constants[0] * x))
                                              : apply_rare(scalar, x);
  }

  __device__ void store(const Epilogue& epilogue, const Quad& y) const {
    const int64_t size = epilogue.outputs;
    auto* floats = reinterpret_cast<float*>(epilogue.result) + row_ * size;
    auto* halves = reinterpret_cast<half*>(epilogue.result) + row_ * size;
    if (epilogue.result_type == Type::F32 && is_whole_quad(floats, first_, size)) {
      *reinterpret_cast<float4*>(floats + first_) = {y[0], y[1], y[2], y[3]};
    } else if (epilogue.result_type == Type::F16 && is_whole_quad(halves, first_, size)) {
      *reinterpret_cast<uint2*>(halves + first_) = to_halves(y, 1);
    } else {
      const int bytes = epilogue.result_type == Type::F32 ? 4 : 2;
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (first_ + i < size)
          store_number(epilogue.result_type, epilogue.result + (row_ * size + first_ + i) * bytes, y[i]);
      }
    }
  }

  int64_t first_;
  int64_t row_;
  Quad bias_;
  Quad multiplier_bias_;
  Quad residual_;
  std::array<float2, 2> turns_;
};

}  // namespace nybble::cuda
