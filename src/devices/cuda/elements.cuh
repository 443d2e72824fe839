// Reading and writing single elements of any type, in the layout of files.
#pragma once

#include <cuda_bf16.h>
#include <cuda_fp16.h>

#include "devices/cuda/kernel.cuh"
#include "formats/formats.h"
#include "graph/operand.h"

namespace nybble::cuda {

/// An element of type F32, F16, BF16 or I32.
__device__ inline float load_number(Type type, const std::byte* from) {
  switch (type) {
    case Type::F32: return *reinterpret_cast<const float*>(from);
    case Type::F16: return __half2float(*reinterpret_cast<const half*>(from));
    case Type::BF16: return __bfloat162float(*reinterpret_cast<const nv_bfloat16*>(from));
    default: return static_cast<float>(*reinterpret_cast<const int32_t*>(from));
  }
}

__device__ inline void store_number(Type type, std::byte* to, float value) {
  switch (type) {
    case Type::F32: *reinterpret_cast<float*>(to) = value; break;
    case Type::F16: *reinterpret_cast<half*>(to) = __float2half_rn(value); break;
    case Type::BF16: *reinterpret_cast<nv_bfloat16*>(to) = __float2bfloat16_rn(value); break;
    default: *reinterpret_cast<int32_t*>(to) = __float2int_rz(value);
  }
}

/// An element of type I32 or I64.
__device__ inline int64_t load_index(Type type, const std::byte* from) {
  return type == Type::I32 ? *reinterpret_cast<const int32_t*>(from) : *reinterpret_cast<const int64_t*>(from);
}

// Device code cannot index the formats' own arrays, so it has copies.
template <class F>
__device__ const auto kTable = F::kTable;
template <class F>
__device__ __align__(8) const auto kCodebook = F::kCodebook;

/// Weight `k` of a row whose numbers `read(field, k)` gives.
template <class F, class Read>
__device__ float weight_from(const Read& read, int64_t k) {
  using formats::Field;
  const uint32_t code = read(Field::kCode, k);
  int value = 0;
  if constexpr (F::kFamily == formats::Family::kInteger) {
    value = formats::value<F>(code);
  } else if constexpr (F::kFamily == formats::Family::kTable) {
    value = kTable<F>[code];
  } else {
    value = formats::with_sign<F>(kCodebook<F>[code][k % F::kCodeSpan], read(Field::kSign, k), k % 8);
  }
  const float weight = F::scale(read(Field::kScale, k)) * F::group_scale(read(Field::kGroupScale, k)) * value;
  if constexpr (!formats::kHasMin<F>) return weight;
  return weight + F::min_scale(read(Field::kMinScale, k)) * F::group_min(read(Field::kGroupMin, k));
}

/// Reads the numbers of a row of blocks.
template <class F>
struct FileRow {
  const std::byte* row;

  /// The number of a field that covers weight `k`.
  __device__ __forceinline__ uint32_t operator()(formats::Field field, int64_t k) const {
    const auto* block = reinterpret_cast<const uint8_t*>(row) + static_cast<uint64_t>(k) / F::kWeights * F::kBytes;
    return formats::locate<F>(field,
                              static_cast<int>(static_cast<uint64_t>(k) % F::kWeights / formats::field_span<F>(field)))
        .read(block);
  }
};

/// Element `k` of a row in one of the block formats of `List`.
template <class List = formats::All>
__device__ float load_weight(Type type, const std::byte* row, int64_t k) {
  float weight = 0;
  formats::with_format<List>(type, [&]<class F>(F /*format*/) { weight = weight_from<F>(FileRow<F>{row}, k); });
  return weight;
}

/// The formats that caches are kept in.
using CacheFormats =
    std::tuple<formats::Q8_0, formats::Q4_0, formats::Q4_1, formats::Q5_0, formats::Q5_1, formats::IQ4_NL>;

}  // namespace nybble::cuda
