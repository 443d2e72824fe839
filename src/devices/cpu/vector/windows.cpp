// Windows that lie wholly within a row go a vector of places at a time, and the others one by one. Both add up their
// taps in the same order.
#include "devices/cpu/vector/windows.h"

#include <algorithm>
#include <limits>

#include "devices/cpu/vector/partial.h"

HWY_BEFORE_NAMESPACE();
namespace nybble::cpu::HWY_NAMESPACE {
namespace {

using Planes = WindowKernels::Planes;

enum class Combining : uint8_t { kWeighted, kMean, kGreatest };

/// The taps of one row's windows that stand on rows of the plane.
struct Band {
  const float* first_row;
  const float* weights;
  int64_t rows;
};

/// Every `stride`th float. Nothing past the last one is read.
template <class Tag>
HWY_INLINE hn::Vec<Tag> load_spaced(Tag tag, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) > 1) {
    if (stride == 2) {
      const Floats upper = hn::Reverse2(kF32, load(from + kLanes - 1));
      return hn::ConcatEven(kF32, upper, load(from));
    }
    if (stride > 2) return hn::GatherIndex(kF32, from, hn::Iota(kI32, 0) * hn::Set(kI32, stride));
  }
  return hn::LoadU(tag, from);
}

/// The results at `place` and after, as many as the tag has lanes, from the given taps across.
template <Combining combining, class Tag>
HWY_INLINE void combine(Tag tag, const Planes& planes, const Band& band, int64_t place, Slide::Span taps, float* row) {
  const Slide& across = planes.across;
  auto total = hn::Set(tag, combining == Combining::kGreatest ? std::numeric_limits<float>::lowest() : 0);
  for (int64_t y = 0; y < band.rows; ++y) {
    const float* from = band.first_row + y * planes.down.dilation * across.size;
    for (int64_t tap = taps.first; tap < taps.end; ++tap) {
      const auto values = load_spaced(tag, from + across.at(place, tap), across.stride);
      if constexpr (combining == Combining::kWeighted)
        total += values * hn::Set(tag, band.weights[y * across.taps + tap]);
      if constexpr (combining == Combining::kMean) total += values;
      if constexpr (combining == Combining::kGreatest) total = hn::IfThenElse(values > total, values, total);
    }
  }
  if constexpr (combining == Combining::kMean) {
    const int64_t count = planes.counts_padding ? planes.down.taps * across.taps : band.rows * (taps.end - taps.first);
    total = total / hn::Set(tag, static_cast<float>(HWY_MAX(count, 1)));
  }
  hn::StoreU(total, tag, row + place);
}

template <Combining combining>
void stencil_by(const Planes planes, int64_t first_row, int64_t end_row) {  // A copy, which no store can change.
  const Slide& down = planes.down;
  const Slide& across = planes.across;
  Slide::Span whole{across.places_inside(0).first, across.places_inside(across.taps - 1).end};
  if (whole.end - whole.first < kLanes || across.stride > INT32_MAX / kLanes) whole = {};

  int64_t plane = first_row / down.places;
  int64_t channel = plane % planes.channels;
  for (int64_t row = first_row, y = row % down.places; row < end_row; ++row) {
    const Slide::Span rows = down.taps_inside(y);
    Band band{planes.x + plane * down.size * across.size, planes.weights, rows.end - rows.first};
    if (band.rows > 0) band.first_row += down.at(y, rows.first) * across.size;
    if (combining == Combining::kWeighted) band.weights += (channel * down.taps + rows.first) * across.taps;
    float* to = planes.result + row * across.places;
    for (int64_t place = 0; place < across.places;) {
      if (place < whole.first || place >= whole.end) {
        combine<combining>(hn::CappedTag<float, 1>(), planes, band, place, across.taps_inside(place), to);
        ++place;
      } else {
        place = HWY_MIN(place, whole.end - kLanes);  // The last vector overlaps the one before.
        combine<combining>(kF32, planes, band, place, {0, across.taps}, to);
        place += kLanes;
      }
    }
    if (++y < down.places) continue;
    y = 0;
    ++plane;
    if (++channel == planes.channels) channel = 0;
  }
}

void stencil(const Planes& planes, int64_t first_row, int64_t end_row) {
  if (planes.takes_greatest) return stencil_by<Combining::kGreatest>(planes, first_row, end_row);
  if (planes.weights == nullptr) return stencil_by<Combining::kMean>(planes, first_row, end_row);
  stencil_by<Combining::kWeighted>(planes, first_row, end_row);
}

void weigh_rows(const float* x, int64_t x_step, const float* weights, int64_t weight_step, int64_t taps, float* y,
                int64_t count) {
  for_each_vector(count, [&](int64_t i, auto lanes) NYBBLE_INLINE {
    Floats total = splat(0);
    for (int64_t tap = 0; tap < taps; ++tap)
      total += lanes.load(x + tap * x_step + i) * lanes.load(weights + tap * weight_step + i);
    lanes.store(total, y + i);
  });
}

void resample(const float* x, const int32_t* indices, const float* weights, int64_t taps, float* y, int64_t count) {
  int64_t i = 0;
  for (; i + kLanes <= count; i += kLanes) {
    Floats sums = splat(0);
    for (int64_t at = i; at < taps * count; at += count)
      sums = hn::MulAdd(hn::GatherIndex(kF32, x, hn::LoadU(kI32, indices + at)), load(weights + at), sums);
    store(sums, y + i);
  }
  for (; i < count; ++i) {
    y[i] = 0;
    for (int64_t at = i; at < taps * count; at += count) y[i] += x[indices[at]] * weights[at];
  }
}

constexpr WindowKernels kKernels{stencil, weigh_rows, resample};

}  // namespace
}  // namespace nybble::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

NYBBLE_EXPORT_KERNELS(WindowKernels);
