// From a packed tile to the F16 operands of tensor cores, for every format.
//
// A small integer in the low bits of a half is that integer times 2^-24, exactly. So a mask makes a pair of numbers of
// two codes, and one multiply-add by the group's step and offset makes them weights. The step has to carry the 2^24,
// which is why each row has an exponent that brings its largest step just below 2^15.
#pragma once

#include <utility>

#include "devices/cuda/elements.cuh"
#include "devices/cuda/ptx.cuh"
#include "devices/cuda/tiles.h"

namespace nybble::cuda {

/// Calls `action.operator()<i>()` for each i below `count`.
template <int count, class Action>
__device__ __forceinline__ void unrolled(const Action& action) {
  [&]<int... i>(std::integer_sequence<int, i...>) {
    (action.template operator()<i>(), ...);
  }(std::make_integer_sequence<int, count>{});
}

/// Calls `action.operator()<value>()`, for a value below `count`. It compiles to a jump table.
template <size_t count, class Action>
__device__ __forceinline__ void with_constant(int value, const Action& action) {
  static_assert(count <= 32);
  // clang-format off
#define NYBBLE_CASE(i) case i: if constexpr ((i) < count) return action.template operator()<i>(); else break;
#define NYBBLE_4_CASES(i) NYBBLE_CASE(i) NYBBLE_CASE((i) + 1) NYBBLE_CASE((i) + 2) NYBBLE_CASE((i) + 3)
#define NYBBLE_16_CASES(i) NYBBLE_4_CASES(i) NYBBLE_4_CASES((i) + 4) NYBBLE_4_CASES((i) + 8) NYBBLE_4_CASES((i) + 12)
  switch (value) { NYBBLE_16_CASES(0) NYBBLE_16_CASES(16) default: break; }
  // clang-format on
  __builtin_unreachable();
}

/// A lane's 32 weights of one row, or its 32 activations of one token.
using Unit = std::array<Pair, kUnit / 2>;
/// A lane's units of rows g and g + 8.
using Slice = std::array<Unit, 2>;

/// Activations are stored so that a unit is four 16-byte pieces that lie 64 bytes
/// apart. This is where element `k` goes.
constexpr int64_t in_fragment_order(int64_t k) { return (k & ~int64_t{0x78}) | (k >> 2 & 0x18) | (k << 2 & 0x60); }

/// Adds the product of a slice of weights and of 8 tokens, given 16-byte piece `piece` of the lane's activations.
__device__ __forceinline__ void multiply_piece(Sums& sums, const Slice& weights, int piece, const uint4& x) {
  const auto& [upper, lower] = weights;
  const int p = 4 * piece;
  multiply_add(sums, {upper[p], lower[p], upper[p + 1], lower[p + 1]}, x.x, x.y);
  multiply_add(sums, {upper[p + 2], lower[p + 2], upper[p + 3], lower[p + 3]}, x.z, x.w);
}

/// The codebook with nothing negative, so that its bytes can go straight into halves.
template <class F>
inline constexpr int kCodebookBias = F::shift(0) != 0 ? 8 : 0;

/// What is added to a value to make the unsigned byte that `TileReader::bytes` gives, in steps of F::kStep.
template <class F>
inline constexpr int kByteZero = F::kFamily == formats::Family::kInteger ? F::kZero : 128;

/// The codebook as such bytes.
template <class F>
__device__ __align__(16) const auto kByteCodebook = [] {
  std::array<uint8_t, sizeof F::kCodebook> bytes{};
  for (size_t i = 0; i < bytes.size(); ++i) bytes[i] = F::kCodebook[i / F::kCodeSpan][i % F::kCodeSpan] + kByteZero<F>;
  return bytes;
}();

/// One lane's view of one tile.
template <class F>
class TileReader {
 public:
  using T = Tile<F>;

  /// `exponents` are those of rows g and g + 8.
  __device__ __forceinline__ TileReader(const std::byte* tile, const std::array<int, 2>& exponents)
      : tile_(tile), exponents_(exponents) {
    load_from<0>();
  }

  /// The weights, each divided by its row's power of two.
  template <int slice>
  __device__ __forceinline__ Slice decode() const {
    Slice weights;
    unrolled<2>([&]<int row>() {
      if constexpr (T::kIsFloat) {
        decode_floats<2 * slice + row>(weights[row]);
      } else {
        unrolled<kUnit / F::kGroup>([&]<int group>() { decode_group<2 * slice + row, group>(weights[row]); });
      }
    });
    return weights;
  }

  // Weight `k` of a unit is step * value + offset.
  template <int unit, int k>
  __device__ __forceinline__ float step(float factor = 1) const {
    return F::scale(number<Field::kScale, unit, k>()) * factor * F::group_scale(number<Field::kGroupScale, unit, k>());
  }
  template <int unit, int k>
  __device__ __forceinline__ float offset(float factor = 1) const {
    return F::min_scale(number<Field::kMinScale, unit, k>()) * factor *
           F::group_min(number<Field::kGroupMin, unit, k>());
  }

  /// The values of eight weights from `k` on: see kByteZero. Each four integer codes are in the order 0, 2, 1, 3. A
  /// format with a codebook needs its kByteCodebook at the start of shared memory.
  template <int unit, int k>
  __device__ __forceinline__ uint2 bytes() const {
    if constexpr (F::kFamily == formats::Family::kInteger) {
      return {codes<unit, k, 0x01010101, 0>(), codes<unit, k + 4, 0x01010101, 0>()};
    } else if constexpr (F::kFamily == formats::Family::kTable) {
      return {from_table<unit, k>(), from_table<unit, k + 4>()};
    } else {
      const uint2 entries = from_codebook<unit, k>([](const auto* entry) { return *entry; }, shared_memory());
      const uint32_t sign = number<Field::kSign, unit, k>();
      if constexpr (F::negated(1) == 0) {
        return {entries.x + F::shift(sign) * 0x01010101, entries.y + F::shift(sign) * 0x01010101};
      } else {
        // A product moves four bits to the tops of bytes, a permutation spreads them, and they choose a byte or 256
        // less it.
        const auto with_signs = [](uint32_t four, uint32_t tops) {
          uint32_t negated = 0;
          asm("prmt.b32 %0, %1, 0, 0xba98;" : "=r"(negated) : "r"(tops));
          return (four & ~negated) | ((0x01010100 - four) & negated);
        };
        const uint32_t negated = negations(sign);
        return {with_signs(entries.x, (negated & 0x0f) * 0x10204080),
                with_signs(entries.y, (negated & 0xf0) * 0x01020408)};
      }
    }
  }

 private:
  static constexpr int kGroupPairs = F::kGroup / 2;

  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }

  template <int byte>
  __device__ __forceinline__ void load_from() {
    if constexpr (byte < T::kPayloadBytes) {
      constexpr int kStart = T::offset(0, byte);
      constexpr int kPiece = T::offset(1, byte) - kStart;
      const std::byte* from = tile_ + kStart + lane() * kPiece;
      uint32_t* to = &words_[byte / 4];
      if constexpr (kPiece == 16) {
        const uint4 piece = *reinterpret_cast<const uint4*>(from);
        to[0] = piece.x, to[1] = piece.y, to[2] = piece.z, to[3] = piece.w;
      } else if constexpr (kPiece == 8) {
        const uint2 piece = *reinterpret_cast<const uint2*>(from);
        to[0] = piece.x, to[1] = piece.y;
      } else {
        using Piece = std::conditional_t<kPiece == 4, uint32_t, std::conditional_t<kPiece == 2, uint16_t, uint8_t>>;
        *to |= uint32_t{*reinterpret_cast<const Piece*>(from)} << byte % 4 * 8;
      }
      load_from<byte + kPiece>();
    }
  }

  /// The payload's bits from `first` on, of which at least `width` are right.
  template <int first, int width>
  __device__ __forceinline__ uint32_t bits_from() const {
    if constexpr (first % 32 + width <= 32)
      return words_[first / 32] >> first % 32;
    else
      return __funnelshift_r(words_[first / 32], words_[first / 32 + 1], first % 32);
  }

  /// The number of a field that covers weight `k` of a unit.
  template <Field field, int unit, int k>
  __device__ __forceinline__ uint32_t number() const {
    constexpr int kWidth = T::width(field);
    if constexpr (kWidth == 0) {
      return 0;
    } else if constexpr (T::is_shared(field)) {
      const std::byte* scales =
          tile_ + T::scale_offset(lane() / 4 + unit % 2 * 8, unit / 2 * kSlice + lane() % 4 * kUnit);
      if constexpr (!formats::kHasMin<F>) return *reinterpret_cast<const uint16_t*>(scales);
      return *reinterpret_cast<const uint32_t*>(scales) >> (field == Field::kMinScale ? 16 : 0) & 0xffff;
    } else {
      return bits_from<T::locate(field, unit, k / T::span(field)).pieces[0].first, kWidth>() & ((1U << kWidth) - 1);
    }
  }

  template <int unit>
  __device__ __forceinline__ void decode_floats(Unit& weights) const {
    const float factor = inverse_power_of_two(exponents_[unit % 2]);
#pragma unroll
    for (int i = 0; i < kUnit / 2; ++i) {
      const uint32_t two = words_[unit * kUnit / 2 + i];
      weights[i] = F::kType == Type::F16
                       ? two
                       : to_pair(__uint_as_float(two << 16) * factor, __uint_as_float(two & 0xffff0000) * factor);
    }
  }

  template <int unit, int group>
  __device__ __forceinline__ void decode_group(Unit& weights) const {
    constexpr int kFirst = group * F::kGroup;
    const half2 step = __float2half2_rn(this->step<unit, kFirst>(inverse_power_of_two(exponents_[unit % 2] - 24)));
    const auto steps = [&](int count) { return __hmul2(step, __float2half2_rn(count * 0x1p-24F)); };

    if constexpr (F::kFamily == formats::Family::kInteger) {
      half2 offset = steps(-F::kZero);
      if constexpr (formats::kHasMin<F>) {
        static_assert(F::kZero == 0);
        offset = __float2half2_rn(this->offset<unit, kFirst>(inverse_power_of_two(exponents_[unit % 2])));
      }
      unrolled<kGroupPairs>(
          [&]<int i>() { weights[kFirst / 2 + i] = integer_pair<unit, kFirst / 2 + i>(step, offset); });
    } else if constexpr (F::kFamily == formats::Family::kTable) {
      unrolled<F::kGroup / 4>([&]<int i>() {
        constexpr int kAt = kFirst + 4 * i;
        const uint32_t values = from_table<unit, kAt>();
        weights[kAt / 2] = as_pair(__hfma2(as_half2(widen(values, 0)), step, steps(-128)));
        weights[kAt / 2 + 1] = as_pair(__hfma2(as_half2(widen(values, 1)), step, steps(-128)));
      });
    } else {
      unrolled<F::kGroup / 8>([&]<int i>() {
        constexpr int kAt = kFirst + 8 * i;
        const uint2 entries =
            biased(from_codebook<unit, kAt>([](const auto* entry) { return __ldg(entry); }, &kCodebook<F>));
        const uint32_t sign = number<Field::kSign, unit, kAt>();
        const uint32_t negated = (negations(sign) & 0xff) * 0x8001;  // Bit 2j + 1 again, 16 above bit 2j.
        const half2 offset = steps(F::shift(sign) - kCodebookBias<F>);
#pragma unroll
        for (int j = 0; j < 4; ++j) {
          const Pair values = widen(j < 2 ? entries.x : entries.y, j % 2) ^ (negated << (15 - 2 * j) & 0x80008000);
          weights[kAt / 2 + j] = as_pair(__hfma2(as_half2(values), step, offset));
        }
      });
    }
  }

  /// The integer codes of weight `k` and its neighbours, each `raised` bits above a set bit of `places`.
  template <int unit, int k, uint32_t places, int raised>
  __device__ __forceinline__ uint32_t codes() const {
    constexpr Bits kWhere = T::locate(Field::kCode, unit, k);
    const auto plane = [&]<int first, int width, int target>() {
      constexpr int kDown = first % 32 - target;
      const uint32_t word = words_[first / 32];
      return (kDown >= 0 ? word >> (kDown & 31) : word << (-kDown & 31)) & ((1U << width) - 1) * places << target;
    };
    uint32_t result = plane.template operator()<kWhere.pieces[0].first, T::kLowBits, raised>();
    if constexpr (T::kHighBits > 0)
      result |= plane.template operator()<kWhere.pieces[1].first, T::kHighBits, raised + T::kLowBits>();
    return result;
  }

  /// The codes stay up to 7 bits above the bottom of their halves, and the step shrinks to match. That saves shifts.
  template <int unit, int pair>
  __device__ __forceinline__ Pair integer_pair(half2 step, half2 offset) const {
    constexpr int kRaised = T::locate(Field::kCode, unit, 2 * pair).pieces[0].first % 8;
    const Pair two = codes<unit, 2 * pair, 0x10001, kRaised>();
    constexpr float kShrink = static_cast<float>(F::kStep) / (1 << kRaised);
    return as_pair(__hfma2(as_half2(two), kShrink == 1 ? step : __hmul2(step, __float2half2_rn(kShrink)), offset));
  }

  /// The low byte is F::negated. A count of bits makes an eighth sign, away from the busy logic unit.
  __device__ static uint32_t negations(uint32_t sign) {
    if constexpr (F::negated(1) == 0x81)
      return sign + __popc(sign) * 0x80;
    else
      return F::negated(sign);
  }

  /// Bytes 2 * pair and 2 * pair + 1, one in each half.
  __device__ static Pair widen(uint32_t bytes, int pair) { return __byte_perm(bytes, 0, pair == 0 ? 0x4140 : 0x4342); }

  /// The table's values plus 128, for four weights.
  template <int unit, int k>
  __device__ __forceinline__ uint32_t from_table() const {
    const uint32_t nibbles = bits_from<T::locate(Field::kCode, unit, k).pieces[0].first, 16>();
    constexpr auto kWords = std::bit_cast<std::array<uint32_t, 4>>(F::kTable);
    constexpr uint32_t kBias = 0x80808080;
    const uint32_t low = __byte_perm(kWords[0] ^ kBias, kWords[1] ^ kBias, nibbles & 0x7777);
    const uint32_t high = __byte_perm(kWords[2] ^ kBias, kWords[3] ^ kBias, nibbles & 0x7777);
    return __byte_perm(low, high, 0x3210 | (nibbles >> 1 & 0x4444));
  }

  /// The codebook's bytes for eight weights.
  template <int unit, int k, class Load>
  __device__ __forceinline__ uint2 from_codebook(const Load& load, const void* codebook) const {
    const auto entry = [&]<class Entry, int at>() {
      return load(static_cast<const Entry*>(codebook) + number<Field::kCode, unit, at>());
    };
    uint2 entries;
    if constexpr (F::kCodeSpan == 8)
      entries = entry.template operator()<uint2, k>();
    else
      entries = { entry.template operator()<uint32_t, k>(), entry.template operator()<uint32_t, k + 4>() };
    return entries;
  }

  /// The entries are within the bias of zero, so five bits of each carry the sum.
  __device__ static uint2 biased(uint2 entries) {
    const auto add = [](uint32_t four) { return ((four & 0x1f1f1f1f) + kCodebookBias<F> * 0x01010101) & 0x1f1f1f1f; };
    return kCodebookBias<F> == 0 ? entries : uint2{add(entries.x), add(entries.y)};
  }

  const std::byte* tile_;
  std::array<int, 2> exponents_;
  std::array<uint32_t, ceil_div(T::kPayloadBytes, 4)> words_{};
};

/// Calls `use(slice index, weights)` for each slice of a tile.
template <class F, class Use>
__device__ __forceinline__ void for_each_slice(const std::byte* tile, const std::array<int, 2>& exponents,
                                               const Use& use) {
  const TileReader<F> reader(tile, exponents);
  unrolled<Tile<F>::kSlices>([&]<int slice>() { use(slice, reader.template decode<slice>()); });
}

/// Calls `action(F{})` for the format with that place in PackedFormats, which `List` starts as.
template <class List, class Action>
__device__ __forceinline__ void with_packed_format(int format, const Action& action) {
  with_constant<std::tuple_size_v<List>>(format, [&]<int i>() { action(std::tuple_element_t<i, List>{}); });
}

/// `count` slices from `first` on, of a tile in any format that has them.
template <int first, int count>
__device__ __forceinline__ std::array<Slice, count> decode_slices(int format, const std::byte* tile,
                                                                  const std::array<int, 2>& exponents) {
  std::array<Slice, count> weights;
  with_packed_format<PackedFormats>(format, [&]<class F>(F /*format*/) {
    if constexpr (first + count <= Tile<F>::kSlices) {
      const TileReader<F> reader(tile, exponents);
      unrolled<count>([&]<int i>() { weights[i] = reader.template decode<first + i>(); });
    }
  });
  return weights;
}

}  // namespace nybble::cuda
