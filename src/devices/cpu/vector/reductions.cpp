#include "devices/cpu/vector/reductions.h"

#include <algorithm>
#include <limits>

#include "devices/cpu/vector/partial.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
constexpr uint32_t kSign = 0x80000000;

/// `sort_key` less 2^31, since AVX2 compares only signed integers.
HWY_INLINE Ints signed_keys(Floats x) {
  const Ints magnitude = hn::BitCast(kI32, hn::Abs(x));
  const Ints ordinary = hn::IfNegativeThenNegOrUndefIfZero(hn::BitCast(kI32, x), magnitude);
  return hn::IfThenElse(hn::RebindMask(kI32, hn::IsNaN(x)), hn::Set(kI32, INT32_MAX), ordinary);
}

int64_t count_equal(const int32_t* a, const int32_t* b, int64_t count) {
  int64_t equal = 0;
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes)
    equal += hn::CountTrue(kI32, hn::LoadU(kI32, a + i) == hn::LoadU(kI32, b + i));
  for (; i < count; ++i) equal += a[i] == b[i] ? 1 : 0;
  return equal;
}

/// Stores past the caches if that is wanted and the vector is whole and aligned.
template <class Lanes>
HWY_INLINE void put(Lanes lanes, Floats values, float* to, bool streams) {
  if (std::is_same_v<Lanes, AllLanes> && streams && hn::IsAligned(kF32, to)) return hn::Stream(values, kF32, to);
  lanes.store(values, to);
}

void running_sums(const float* x, float start, float* y, int64_t count, bool streams, Ahead ahead) {
  // The start joins last, so that its size does not round the sums that are carried on.
  Floats carried = splat(0);
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    ahead.fetch_at(i);
    Floats sums = lanes.load(x + i);
#pragma GCC unroll 8
    for (int distance = 1; distance < kLanes; distance *= 2) sums += hn::SlideUpLanes(kF32, sums, distance);
    put(lanes, sums + carried + splat(start), y + i, streams);
    carried += hn::BroadcastLane<kLanes - 1>(sums);
  });
}

void running_sums_of_rows(const float* x, float* y, int64_t rows, int64_t width, bool streams) {
  if (width > kLanes) {
    for (int64_t row = 0; row < rows; ++row) running_sums(x + row * width, 0, y + row * width, width, streams, {});
    return;
  }
  // A vector takes as many rows as fit, and no lane adds what comes before its own row.
  float places[kLanes];
  for (int i = 0; i < kLanes; ++i) places[i] = static_cast<float>(i % static_cast<int>(width));
  const Floats place = load(places);
  const int64_t step = kLanes / width * width;
  for (int64_t first = 0; first < rows * width; first += step) {
    for_each_vector(HWY_MIN(step, rows * width - first), [&](int64_t /*zero*/, auto lanes) NYBBLE_INLINE {
      Floats sums = lanes.load(x + first);
#pragma GCC unroll 8
      for (int distance = 1; distance < kLanes; distance *= 2)
        sums +=
            hn::IfThenElseZero(place >= splat(static_cast<float>(distance)), hn::SlideUpLanes(kF32, sums, distance));
      put(lanes, sums, y + first, streams);
    });
  }
}

/// The greatest key that each lane has been shown, and where it first was.
struct Leaders {
  Ints keys;
  Ints places;

  HWY_INLINE void show(Floats x, int64_t place) {
    const Ints shown = signed_keys(x);
    places = hn::IfThenElse(shown > keys, hn::Set(kI32, static_cast<int32_t>(place)), places);
    keys = hn::Max(keys, shown);
  }
};

ReductionKernels::Greatest greatest(const float* x, int64_t count) {
  Leaders leaders{hn::Set(kI32, INT32_MIN), hn::Zero(kI32)};
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE { leaders.show(lanes.load_or(kHidden, x + i), i); });
  const Ints key = hn::MaxOfLanes(kI32, leaders.keys);
  const Ints indices =
      hn::IfThenElse(leaders.keys == key, leaders.places + hn::Iota(kI32, 0), hn::Set(kI32, INT32_MAX));
  return {static_cast<uint32_t>(hn::GetLane(key)) ^ kSign, hn::ReduceMin(kI32, indices)};
}

int64_t first_above(const float* x, int64_t count, uint32_t key) {
  const Ints bar = hn::Set(kI32, static_cast<int32_t>(key ^ kSign));
  int64_t i = 0;
  while (i + kLanes <= count && hn::AllFalse(kI32, signed_keys(load(x + i)) > bar)) i += kLanes;
  const intptr_t lane = hn::FindFirstTrue(kI32, signed_keys(hn::LoadN(kF32, x + i, HWY_MIN(count - i, kLanes))) > bar);
  return lane < 0 ? count : HWY_MIN(i + lane, count);
}

void argmax_down(const float* x, int rows, int32_t* indices, int64_t count, Ahead ahead) {
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    Leaders leaders{hn::Set(kI32, INT32_MIN), hn::Zero(kI32)};
    for (int64_t row = 0; row < rows; ++row) {
      ahead.fetch_at(i * rows + row * kLanes);
      leaders.show(lanes.load(x + row * ReductionKernels::kTurned + i), row);
    }
    hn::StoreN(leaders.places, kI32, indices + i, count - i);
  });
}

/// Drops keys that cannot be among the `wanted` least, with their origins, and tells how many are left. Each lane's
/// least is another element, so the wanted-th of those is a bar that enough of them pass.
HWY_INLINE int keep_candidates(int32_t* keys, int32_t* origins, int count, int wanted) {
  Ints least = hn::Load(kI32, keys);
  for (int i = kLanes; i + kLanes <= count; i += kLanes) least = hn::Min(least, hn::Load(kI32, keys + i));
  HWY_ALIGN int32_t leaders[kLanes];
  hn::Store(least, kI32, leaders);
  Ints before = hn::Zero(kI32);
  for (const int32_t leader : leaders) before -= hn::VecFromMask(kI32, hn::Set(kI32, leader) < least);
  const Ints bar =
      hn::MaxOfLanes(kI32, hn::IfThenElse(before < hn::Set(kI32, wanted), least, hn::Set(kI32, INT32_MIN)));
  size_t kept = 0;
  for (int i = 0; i < count; i += kLanes) {
    const Ints some = hn::Load(kI32, keys + i);
    const auto passes = hn::AndNot(some > bar, hn::FirstN(kI32, HWY_MIN(count - i, kLanes)));
    hn::StoreU(hn::Compress(some, passes), kI32, keys + kept);
    hn::StoreU(hn::Compress(hn::Iota(kI32, i), passes), kI32, origins + kept);
    kept += hn::CountTrue(kI32, passes);
  }
  return static_cast<int>(kept);
}

/// An element's place in the order is the number of those that come before it.
void sort_short(const float* x, int count, bool descending, int32_t* indices, int wanted) {
  HWY_ALIGN int32_t keys[ReductionKernels::kShortRow];
  HWY_ALIGN int32_t origins[ReductionKernels::kShortRow];
  int32_t order[ReductionKernels::kShortRow];
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    hn::Store(signed_keys(lanes.load(x + i)) ^ hn::Set(kI32, descending ? -1 : 0), kI32, keys + i);
    hn::Store(hn::Iota(kI32, i), kI32, origins + i);
  });
  if (wanted <= kLanes && count > kLanes) count = keep_candidates(keys, origins, count, wanted);
  for (int first = 0; first < count; first += kLanes) {
    const int end = HWY_MIN(first + kLanes, count);
    const Ints own = hn::Load(kI32, keys + first);
    // Take the order to be right already, and correct that for each pair that is the wrong way round.
    Ints places = hn::Iota(kI32, first);
    const auto above = [&](int other) NYBBLE_INLINE { return hn::VecFromMask(kI32, hn::Set(kI32, keys[other]) > own); };
    const auto below = [&](int other) NYBBLE_INLINE { return hn::VecFromMask(kI32, hn::Set(kI32, keys[other]) < own); };
    for (int other = 0; other < first; ++other) places += above(other);
    for (int other = first; other < end; ++other) {
      const auto is_earlier = hn::Set(kI32, other) < hn::Iota(kI32, first);
      places += hn::IfThenElse(is_earlier, above(other), hn::Neg(below(other)));
    }
    for (int other = end; other < count; ++other) places -= below(other);

    HWY_ALIGN int32_t found[kLanes];
    hn::Store(places, kI32, found);
    for (int i = first; i < end; ++i) order[found[i - first]] = origins[i];
  }
  std::copy_n(order, wanted, indices);
}

constexpr int kFew = ReductionKernels::kFew;

/// Puts two vectors in falling order, lane by lane.
HWY_INLINE void exchange(Ints& first, Ints& second) {
  const Ints lesser = hn::Min(first, second);
  first = hn::Max(first, second);
  second = lesser;
}

/// Sorts each group of `size` vectors whose halves fall and then rise, or the other way round.
template <int size>
HWY_INLINE void merge_bitonic(Ints (&keys)[kFew]) {
  if constexpr (size > 1) {
    NYBBLE_EACH(i, kFew) {
      if ((i & size / 2) == 0) exchange(keys[i], keys[i + size / 2]);
    }
    merge_bitonic<size / 2>(keys);
  }
}

template <int size = kFew>
HWY_INLINE void sort_groups(Ints (&keys)[kFew]) {
  if constexpr (size > 1) {
    sort_groups<size / 2>(keys);
    NYBBLE_EACH(i, kFew) {
      if ((i & size / 2) == 0) exchange(keys[i], keys[i ^ (size - 1)]);
    }
    merge_bitonic<size / 2>(keys);
  }
}

// A lane is a row, so there are no shuffles and no branches. Each index takes the place of its key's last bits.
void few_down(const float* x, int count, int32_t* indices) {
  constexpr int kAbreast = ReductionKernels::kAbreast;
  const Ints index_bits = hn::Set(kI32, ReductionKernels::kShortRow - 1);
  const Ints nothing = hn::Set(kI32, INT32_MIN);
  for (int row = 0; row < kAbreast; row += kLanes) {
    Ints best[kFew];
    Ints runner_up = nothing;
    NYBBLE_EACH(i, kFew) best[i] = nothing;
    for (int first = 0; first < count; first += kFew) {
      Ints next[kFew];
      NYBBLE_EACH(i, kFew) {
        const int index = first + i;
        next[i] = index < count ? hn::OrAnd(hn::Set(kI32, index), signed_keys(load(x + index * kAbreast + row)),
                                            hn::Not(index_bits))
                                : nothing;
      }
      sort_groups(next);
      NYBBLE_EACH(i, kFew) {
        exchange(best[i], next[kFew - 1 - i]);
        runner_up = hn::Max(runner_up, next[kFew - 1 - i]);
      }
      merge_bitonic<kFew>(best);
    }
    auto is_close = (best[kFew - 1] | index_bits) == (runner_up | index_bits);
    NYBBLE_EACH(i, kFew - 1) is_close = hn::Or(is_close, (best[i] | index_bits) == (best[i + 1] | index_bits));
    NYBBLE_EACH(i, kFew)
      hn::StoreU((best[i] & index_bits) | hn::VecFromMask(kI32, is_close), kI32, indices + i * kAbreast + row);
  }
}

void softmax(const ReductionKernels::Scores& scores, const float* x, float* work, float* y, int64_t count) {
  const bool streams = work != y;
  const ReductionKernels::Scores given = scores;
  Floats tops = splat(given.sink);
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    Floats score = lanes.load(x + i) * splat(given.scale);
    if (given.mask != nullptr) score = hn::MulAdd(lanes.load(given.mask + i), splat(given.slope), score);
    lanes.store(score, work + i);
    tops = hn::Max(tops, lanes.keep_or(kHidden, score));
  });
  const float highest = hn::ReduceMax(kF32, tops);
  const Floats top = splat(highest == kHidden ? 0 : highest);

  // Pieces are summed in floats and the pieces in a double, so long rows stay accurate.
  constexpr int64_t kPiece = 4096;
  double total = hn::GetLane(exp_of_negative(splat(given.sink) - top));
  for (int64_t first = 0; first < count; first += kPiece) {
    Floats sums = splat(0);
    for_each_vector(HWY_MIN(count - first, kPiece), [&](int64_t i, auto lanes) NYBBLE_INLINE {
      prefetch_next_row(x + first + i, count);
      given.next_mask.fetch_at(first + i);
      if (!streams) prefetch_next_row(y + first + i, count);
      const Floats shares = exp_of_negative(lanes.load_or(kHidden, work + first + i) - top);
      lanes.store(shares, work + first + i);
      sums += shares;
    });
    total += hn::ReduceSum(kF32, sums);
  }
  const Floats factor = splat(total == 0 ? 0 : static_cast<float>(1 / total));
  for_each_vector(
      count, [&](int64_t i, auto lanes) NYBBLE_INLINE { put(lanes, lanes.load(work + i) * factor, y + i, streams); });
}

constexpr ReductionKernels kKernels{
    count_equal, running_sums, running_sums_of_rows, greatest, first_above, argmax_down, sort_short, few_down, softmax};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(ReductionKernels);
