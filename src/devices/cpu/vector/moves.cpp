#include "devices/cpu/vector/moves.h"

#include <hwy/cache_control.h>

#include <cstring>

#include "base/half.h"
#include "devices/cpu/vector/simd.h"
#include "formats/integer_formats.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

/// Transposes the squares, 16 bytes wide, that lie side by side in vectors. Each round interleaves their upper halves
/// with their lower.
template <class Tag>
HWY_INLINE void transpose_squares(Tag tag, const std::byte* from, int64_t from_stride, std::byte* to,
                                  int64_t to_stride) {
  using T = hn::TFromD<Tag>;
  constexpr int kSide = 16 / sizeof(T);
  constexpr int kRounds = hwy::CeilLog2(kSide);
  hn::Vec<Tag> rows[kSide];
  NYBBLE_EACH(i, kSide) rows[i] = hn::LoadU(tag, reinterpret_cast<const T*>(from + i * from_stride));
  NYBBLE_EACH(round, kRounds) {
    hn::Vec<Tag> mixed[kSide];
    NYBBLE_EACH(i, kSide / 2) {
      mixed[2 * i] = hn::InterleaveLower(tag, rows[i], rows[i + kSide / 2]);
      mixed[2 * i + 1] = hn::InterleaveUpper(tag, rows[i], rows[i + kSide / 2]);
    }
    NYBBLE_EACH(i, kSide) rows[i] = mixed[i];
  }
  const auto put = [&]<int square>() NYBBLE_INLINE {
    if constexpr (square * kSide < hn::MaxLanes(Tag())) {
      NYBBLE_EACH(i, kSide) {
        hn::StoreU(hn::ExtractBlock<square>(rows[i]), hn::Full128<T>(),
                   reinterpret_cast<T*>(to + (square * kSide + i) * to_stride));
      }
    }
  };
  put.template operator()<0>();
  put.template operator()<1>();
  put.template operator()<2>();
  put.template operator()<3>();
}

template <class T>
void transpose_as(const MoveKernels::Matrix from, std::byte* to, int64_t to_stride) {
  constexpr int64_t kSize = sizeof(T);
  constexpr int kSide = 16 / kSize;
  constexpr int kWide = sizeof(Bytes) / kSize;
  // Rows may be too short and too far apart for the hardware to fetch them ahead.
  constexpr int kRowsAhead = 16;
  const auto source = [&](int64_t row, int64_t column) {
    return static_cast<const std::byte*>(from.data) + row * from.stride + column * kSize;
  };
  const int64_t whole_rows = from.rows - from.rows % kSide;
  const int64_t whole_columns = from.columns - from.columns % kSide;
  for (int64_t row = 0; row < whole_rows; row += kSide) {
    const auto squares = [&](auto tag, int64_t column) NYBBLE_INLINE {
      transpose_squares(tag, source(row, column), from.stride, to + column * to_stride + row * kSize, to_stride);
    };
    int64_t column = 0;
    for (; column + kWide <= whole_columns; column += kWide) {
      NYBBLE_EACH(i, kSide) __builtin_prefetch(source(row + kRowsAhead + i, column), 0, 2);
      squares(hn::ScalableTag<T>(), column);
    }
    for (; column < whole_columns; column += kSide) squares(hn::Full128<T>(), column);
  }
  const auto move = [&](int64_t row, int64_t column) {
    std::memcpy(to + column * to_stride + row * kSize, source(row, column), kSize);
  };
  for (int64_t row = whole_rows; row < from.rows; ++row) {
    for (int64_t column = 0; column < whole_columns; ++column) move(row, column);
  }
  for (int64_t column = whole_columns; column < from.columns; ++column) {
    for (int64_t row = 0; row < from.rows; ++row) move(row, column);
  }
}

void transpose(const MoveKernels::Matrix& from, void* to, int64_t to_stride) {
  (from.element_bytes == 2 ? transpose_as<uint16_t> : transpose_as<uint32_t>)(from, static_cast<std::byte*>(to),
                                                                              to_stride);
}

constexpr int64_t kLine = 64;

/// `source(i)` is the address of what goes to byte i and on to the end of its line.
template <class Source>
HWY_INLINE void stream_from(const Source& source, std::byte* to, int64_t bytes) {
  const int64_t head = HWY_MIN(-reinterpret_cast<intptr_t>(to) & (kLine - 1), bytes);
  const int64_t end = bytes - (bytes - head) % kLine;
  if (head > 0) std::memcpy(to, source(0), head);
  for (int64_t i = head; i < end; i += sizeof(Bytes))
    hn::Stream(hn::LoadU(kU8, source(i)), kU8, reinterpret_cast<uint8_t*>(to + i));
  if (end < bytes) std::memcpy(to + end, source(end), bytes - end);
}

void stream(const void* from, std::byte* to, int64_t bytes) {
  stream_from([from](int64_t i) { return static_cast<const uint8_t*>(from) + i; }, to, bytes);
}

void stream_word(uint32_t word, std::byte* to, int64_t bytes) {
  uint32_t line[kLine / sizeof word];
  for (uint32_t& copy : line) copy = word;
  stream_from([&line](int64_t /*i*/) { return reinterpret_cast<const uint8_t*>(line); }, to, bytes);
}

// It takes a vector's worth of blocks at a time, so that one division serves them all.
void round_to_bytes(const float* weights, int64_t count, std::byte* blocks) {
  using Format = formats::Q8_0;
  constexpr int kVectors = Format::kWeights / kLanes;
  constexpr hn::Rebind<int8_t, decltype(kF32)> kCodes;
  for (int64_t left = count / Format::kWeights; left > 0; left -= kLanes) {
    const int some = HWY_MIN(left, kLanes);
    float scales[kLanes] = {};
    for (int block = 0; block < some; ++block) {
      prefetch(blocks + (kLanes + block) * Format::kBytes);
      // As integers, so that NaN is the greatest.
      Ints most = hn::Zero(kI32);
      NYBBLE_EACH(v, kVectors)
        most = hn::Max(most, hn::BitCast(kI32, hn::Abs(load(weights + block * Format::kWeights + v * kLanes))));
      scales[block] = std::bit_cast<float>(hn::ReduceMax(kI32, most));
    }
    const Floats scale = load(scales) / splat(127);
    float inverses[kLanes];
    uint16_t halves[kLanes];
    store(scale, scales);
    store(hn::IfThenZeroElse(scale == splat(0), splat(1) / scale), inverses);
    for (int block = 0; block < kLanes; ++block) halves[block] = float_to_half(scales[block]);

    for (int block = 0; block < some; ++block, weights += Format::kWeights, blocks += Format::kBytes) {
      std::memcpy(blocks, &halves[block], sizeof(uint16_t));
      NYBBLE_EACH(v, kVectors) {
        prefetch(reinterpret_cast<const std::byte*>(weights + kLanes * Format::kWeights + v * kLanes));
        const Floats steps = load(weights + v * kLanes) * splat(inverses[block]);
        const Floats held = hn::IfThenElse(steps > splat(-128), hn::Min(steps, splat(127)), splat(-128));
        const Ints codes = hn::ConvertInRangeTo(kI32, held + hn::CopySignToAbs(splat(0x1.fffffep-2F), held));
        hn::StoreU(hn::DemoteTo(kCodes, codes), kCodes, reinterpret_cast<int8_t*>(blocks + 2) + v * kLanes);
      }
    }
  }
}

constexpr MoveKernels kKernels{transpose, stream, stream_word, hwy::FlushStream, round_to_bytes};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(MoveKernels);
