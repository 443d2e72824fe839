// What one thread of a Sweep or of a team holds, and how it reads and writes that.
#pragma once

#include "devices/cuda/elements.cuh"
#include "devices/cuda/sweep.h"

namespace nybble::cuda {

struct Division {
  int64_t quotient;
  int64_t remainder;
};

__device__ inline Division divide(int64_t number, const Divisor& by) {
  const auto quotient = static_cast<int64_t>(__umul64hi(2 * static_cast<uint64_t>(number), by.reciprocal) >> by.shift);
  return {quotient, number - quotient * by.value};
}

/// Indices on the three leading axes.
using RowIndex = std::array<int64_t, 3>;

__device__ inline RowIndex index_of(const Rows& rows, int64_t row) {
  if (row < rows.inner.value) return {0, 0, row};
  const Division inner = divide(row, rows.inner);
  const Division outer = divide(inner.quotient, rows.middle);
  return {outer.quotient, outer.remainder, inner.remainder};
}

__device__ inline std::byte* row_of(const Operand& operand, const RowIndex& at) {
  return operand.row(at[0], at[1], at[2]);
}

/// The same at every index of the operand's axes, however short they are.
__device__ inline std::byte* repeating_row_of(const Operand& operand, const Rows& own, const RowIndex& at) {
  return operand.row(at[0] < operand.sizes[0] ? at[0] : at[0] % operand.sizes[0], divide(at[1], own.middle).remainder,
                     divide(at[2], own.inner).remainder);
}

template <class T, int count = 4>
struct alignas(count * sizeof(T)) Pack {
  std::array<T, count> items;
};

/// The elements of a row that one thread holds. Neighbouring threads hold neighbouring elements, or neighbouring packs
/// of four, which move in one instruction wherever the memory's alignment allows. An Offset spans all of them.
template <int held, class Offset = int>
class Share {
 public:
  template <class T>
  using Items = std::array<T, held>;

  /// Of columns `begin` to `end`, for one of `threads` threads.
  __device__ Share(int64_t begin, int64_t end, int64_t thread, int64_t threads, bool in_packs)
      : first_(begin + thread * (in_packs ? 4 : 1)),
        step_(static_cast<Offset>(threads * (in_packs ? 4 : 1))),
        left_(static_cast<Offset>(end - first_)),
        in_packs_(in_packs) {}

  __device__ int64_t column(int i) const { return first_ + offset(i); }
  __device__ bool has(int i) const { return offset(i) < left_; }

  /// Items past the end are zeros.
  template <class T>
  __device__ __forceinline__ Items<T> load(const void* row, int64_t stride = sizeof(T)) const {
    Items<T> items{};
    if (moves_packs<T>(row, stride)) {
#pragma unroll
      for (int i = 0; i < held; i += 4) {
        Pack<T> pack{};
        if (const Offset k = i / 4 * step_; k < left_)
          pack = *reinterpret_cast<const Pack<T>*>(static_cast<const T*>(row) + first_ + k);
        for (int j = 0; j < 4; ++j) items[i + j] = pack.items[j];
      }
    } else {
      for_each(row, stride, [&](int i, const std::byte* at) { items[i] = *reinterpret_cast<const T*>(at); });
    }
    return items;
  }

  template <class T>
  __device__ __forceinline__ void store(const Items<T>& items, void* row, int64_t stride = sizeof(T)) const {
    if (moves_packs<T>(row, stride)) {
#pragma unroll
      for (int i = 0; i < held; i += 4) {
        if (const Offset k = i / 4 * step_; k < left_)
          *reinterpret_cast<Pack<T>*>(static_cast<T*>(row) + first_ + k) = {items[i], items[i + 1], items[i + 2],
                                                                            items[i + 3]};
      }
    } else {
      for_each(row, stride,
               [&](int i, const std::byte* at) { *reinterpret_cast<T*>(const_cast<std::byte*>(at)) = items[i]; });
    }
  }

  /// From F32, F16, BF16 or I32.
  __device__ __forceinline__ Items<float> load_numbers(Type type, const void* row, int64_t stride) const {
    if (type == Type::F32 || type == Type::I32) {
      const Items<float> words = load<float>(row, stride);
      return type == Type::F32 ? words
                               : each<float>(words, [](float bits) { return __int2float_rn(__float_as_int(bits)); });
    }
    const Items<uint16_t> halves = load<uint16_t>(row, stride);
    if (type == Type::F16)
      return each<float>(halves, [](uint16_t bits) { return __half2float(__ushort_as_half(bits)); });
    return each<float>(halves, [](uint16_t bits) { return __uint_as_float(uint32_t{bits} << 16); });
  }

  __device__ __forceinline__ void store_numbers(Items<float> values, Type type, void* row, int64_t stride) const {
    if (type == Type::I32) values = each<float>(values, [](float x) { return __int_as_float(__float2int_rz(x)); });
    if (type == Type::F32 || type == Type::I32) return store(values, row, stride);
    store(type == Type::F16
              ? each<uint16_t>(values, [](float x) { return __half_as_ushort(__float2half_rn(x)); })
              : each<uint16_t>(values, [](float x) { return __bfloat16_as_ushort(__float2bfloat16_rn(x)); }),
          row, stride);
  }

 private:
  __device__ Offset offset(int i) const { return in_packs_ ? i / 4 * step_ + i % 4 : i * step_; }

  template <class T>
  __device__ bool moves_packs(const void* row, int64_t stride) const {
    return held % 4 == 0 && sizeof(T) <= 4 && in_packs_ && stride == sizeof(T) &&
           (reinterpret_cast<uintptr_t>(row) | left_ * sizeof(T)) % sizeof(Pack<T>) == 0;
  }

  /// Steps from one element to the next by additions alone.
  template <class Action>
  __device__ __forceinline__ void for_each(const void* row, int64_t stride, const Action& action) const {
    const Offset near = in_packs_ ? 1 : step_;
    const Offset far = in_packs_ ? step_ - 3 : step_;
    const std::byte* at = static_cast<const std::byte*>(row) + first_ * stride;
    Offset left = left_;
#pragma unroll
    for (int i = 0; i < held; ++i) {
      if (left > 0) action(i, at);
      left -= i % 4 == 3 ? far : near;
      at += (i % 4 == 3 ? far : near) * stride;
    }
  }

  template <class To, class From, class Convert>
  __device__ __forceinline__ static Items<To> each(const Items<From>& from, const Convert& convert) {
    Items<To> to;
#pragma unroll
    for (int i = 0; i < held; ++i) to[i] = convert(from[i]);
    return to;
  }

  int64_t first_;
  Offset step_;
  Offset left_;  ///< From the first to the end.
  bool in_packs_;
};

/// A thread's part in a Sweep.
template <int held>
struct Sweeper : Share<held, int64_t> {
  int64_t row;
  RowIndex at;
  bool is_idle;

  __device__ explicit Sweeper(const Sweep& sweep) : Sweeper(sweep, divide(thread_number(), sweep.threads_a_row)) {}

 private:
  __device__ Sweeper(const Sweep& sweep, const Division& place)
      : Share<held, int64_t>(0, sweep.width, place.remainder, sweep.threads_a_row.value, sweep.in_packs),
        row(place.quotient),
        at(index_of(sweep.rows, row)),
        is_idle(row >= sweep.rows.count) {}
};

/// A thread's part in a team. Those past the last row hold nothing, but have to take part in `combine`.
class Member {
 public:
  /// `backward` starts with the last piece, which a kernel before this one may have left in the cache.
  __device__ explicit Member(const Teams& teams, bool backward = false) : threads(teams.threads) {
    const int64_t block = backward ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
    const bool is_block = threads > kWarp;
    const int shift = __ffs(threads) - 1;
    rank = static_cast<int>(is_block ? threadIdx.x : threadIdx.x & (threads - 1));
    team = is_block ? block : (block * blockDim.x + threadIdx.x) >> shift;
    const Division place = divide(team, teams.pieces);
    is_idle = place.quotient >= teams.rows.count;
    row = is_idle ? 0 : place.quotient;
    begin = place.remainder * teams.piece_width;
    end = is_idle ? begin : min(begin + teams.piece_width, teams.width);
  }

  template <int held>
  __device__ Share<held> share(bool in_packs) const {
    return {begin, end, rank, threads, in_packs};
  }
  __device__ bool leads() const { return rank == 0 && !is_idle; }

  /// Gives every member the combination of all their values.
  template <class T, class Combine>
  __device__ T combine(T value, Combine operation) const {
    if (threads > kWarp) return across_block(value, operation);
#pragma unroll
    for (int distance = 1; distance < kWarp; distance *= 2) {
      if (distance < threads) value = operation(value, __shfl_xor_sync(kAllLanes, value, distance));
    }
    return value;
  }

  int threads;
  int rank;
  int64_t team;
  int64_t row;
  int64_t begin;  ///< The columns of its piece.
  int64_t end;
  bool is_idle;
};

}  // namespace nybble::cuda
