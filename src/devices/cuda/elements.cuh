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

/// The bits from `first` on, of which at least `width`, up to 16, are right. `byte(i)` gives the bytes.
template <class Byte>
__device__ __forceinline__ uint32_t bits_from(unsigned first, int width, const Byte& byte) {
  uint32_t bytes = byte(first / 8);
  if (first % 8 + width > 8) bytes |= uint32_t{byte(first / 8 + 1)} << 8;
  if (width > 9 && first % 8 + width > 16) bytes |= uint32_t{byte(first / 8 + 2)} << 16;
  return bytes >> first % 8;
}

/// `Bits::read`, in a form that keeps `where` in registers even if it is not a constant. `from(first, width)` gives the
/// bits from `first` on.
template <class From>
__device__ __forceinline__ uint32_t joined_pieces(const formats::Bits& where, const From& from) {
  uint32_t value = 0;
  const auto add = [&](int number, formats::Bits::Piece piece) {
    if (number < where.count)
      value = value << piece.width | (from(piece.first, piece.width) & ((1U << piece.width) - 1));
  };
  add(3, where.pieces[3]);
  add(2, where.pieces[2]);
  add(1, where.pieces[1]);
  add(0, where.pieces[0]);
  return value ^ where.flip;
}

/// Reads the numbers of a row of blocks.
template <class F>
struct FileRow {
  const std::byte* row;

  /// The number of a field that covers weight `k`.
  template <formats::Field field>
  __device__ __forceinline__ uint32_t number(int64_t k) const {
    constexpr unsigned kSpan = formats::field_span<F>(field);
    constexpr bool kIsTernary = formats::locate<F>(field, 0).digit >= 0;
    const auto* block = reinterpret_cast<const uint8_t*>(row) + static_cast<uint64_t>(k) / F::kWeights * F::kBytes;
    const formats::Bits where = formats::locate<F>(field, static_cast<unsigned>(k) % F::kWeights / kSpan);
    if constexpr (kIsTernary) {
      return formats::ternary_digit(where.pieces[0].first / 8, where.digit & 7).read(block);
    } else {
      return joined_pieces(where, [&](unsigned first, int width) {
        return bits_from(first, width, [&](unsigned byte) { return block[byte]; });
      });
    }
  }
};

/// Weights `k` and on of a FileRow or a PackedRow. `count` divides 4, and `k`.
template <class F, int count, class Row>
__device__ __forceinline__ std::array<float, count> weights_from(const Row& row, int64_t k) {
  using formats::Field;
  std::array<float, count> weights;
  if constexpr (is_float(F::kType)) {
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const uint32_t bits = row.template number<Field::kCode>(k | i);
      weights[i] = F::kType == Type::F16 ? half_to_float(bits) : bfloat_to_float(bits);
    }
  } else {
    const float step =
        F::scale(row.template number<Field::kScale>(k)) * F::group_scale(row.template number<Field::kGroupScale>(k));
    const float offset =
        F::min_scale(row.template number<Field::kMinScale>(k)) * F::group_min(row.template number<Field::kGroupMin>(k));
    const uint32_t sign = row.template number<Field::kSign>(k);
#pragma unroll
    for (int i = 0; i < count; ++i) {
      const uint32_t code = row.template number<Field::kCode>(F::kCodeSpan == 1 ? k | i : k);
      const unsigned index = static_cast<unsigned>(k) | i;
      int value = 0;
      if constexpr (F::kFamily == formats::Family::kInteger) {
        value = formats::value<F>(code);
      } else if constexpr (F::kFamily == formats::Family::kTable) {
        value = int{kTable<F>[code]};
      } else {
        value = formats::with_sign<F>(kCodebook<F>[code][index % F::kCodeSpan], sign, index % 8);
      }
      weights[i] = formats::kHasMin<F> ? step * value + offset : step * value;
    }
  }
  return weights;
}

/// Element `k` of a row in one of the block formats of `List`.
template <class List = formats::All>
__device__ float load_weight(Type type, const std::byte* row, int64_t k) {
  float weight = 0;
  formats::with_format<List>(type, [&]<class F>(F /*format*/) { weight = weights_from<F, 1>(FileRow<F>{row}, k)[0]; });
  return weight;
}

/// The formats that caches are kept in.
using CacheFormats =
    std::tuple<formats::Q8_0, formats::Q4_0, formats::Q4_1, formats::Q5_0, formats::Q5_1, formats::IQ4_NL>;

}  // namespace nybble::cuda
