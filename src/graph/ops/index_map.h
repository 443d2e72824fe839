// Where each element of a rearranged tensor comes from. Everything here is constexpr, for GPU kernels too.
#pragma once

#include <array>
#include <limits>

#include "graph/ops/slide.h"
#include "nybble/operations/shaping.h"

namespace nybble {

/// A window slides along all four axes of the source. The result is a matrix with a row for each place and a column for
/// each tap, both counted with the last axis fastest. That is im2col as it stands. For the other operations the window
/// is one whole row: the leading axes have only places, and the last has only taps.
struct IndexMap {
  static constexpr int64_t kFill = -1;  ///< No element of the source: the result has the fill value there.

  std::array<Slide, kMaxRank> slides{};
  Axes divisors{1, 1, 1, 1};  ///< Of each axis' index, which is then never negative. Only `resize` has any.
  Edge edge = Edge::kConstant;
  // Columns outside row + lowest to row + highest are filled, where the row is the place on axis 2. For triangles.
  int64_t lowest = std::numeric_limits<int64_t>::min() / 2;
  int64_t highest = std::numeric_limits<int64_t>::max() / 2;

  constexpr int64_t rows() const { return count(&Slide::places); }
  constexpr int64_t columns() const { return count(&Slide::taps); }
  constexpr Axes place_of(int64_t row) const { return split(row, &Slide::places); }
  constexpr Axes tap_of(int64_t column) const { return split(column, &Slide::taps); }

  /// Whether each row of the result comes from one row of the source, with the same columns every time. Otherwise the
  /// edge is constant, and there is neither a divisor nor a triangle.
  constexpr bool keeps_rows() const { return slides[3].places == 1 && columns() == slides[3].taps; }

  /// The index on one axis of the source, or kFill.
  constexpr int64_t source_index(int axis, int64_t place, int64_t tap) const {
    const Slide& slide = slides[axis];
    const int64_t index = divisors[axis] == 1 ? slide.at(place, tap) : slide.at(place, tap) / divisors[axis];
    if (slide.holds(index)) return index;
    if (edge == Edge::kConstant) return kFill;
    const int64_t period = edge == Edge::kWrap || slide.size == 1 ? slide.size : 2 * slide.size - 2;
    const int64_t phase = index % period + (index % period < 0 ? period : 0);
    return phase < slide.size ? phase : period - phase;
  }

  /// The bytes from the source's start along its first `axes` axes, or kFill. With three, that is the start of the row.
  constexpr int64_t source_offset(const Axes& place, const Axes& tap, const Axes& strides, int axes = kMaxRank) const {
    if (axes == kMaxRank && (tap[3] < place[2] + lowest || tap[3] > place[2] + highest)) return kFill;
    int64_t offset = 0;
    for (int axis = 0; axis < axes; ++axis) {
      const int64_t index = source_index(axis, place[axis], tap[axis]);
      if (index == kFill) return kFill;
      offset += index * strides[axis];
    }
    return offset;
  }

 private:
  constexpr int64_t count(int64_t Slide::* size) const {
    return slides[0].*size * slides[1].*size * slides[2].*size * slides[3].*size;
  }

  constexpr Axes split(int64_t flat, int64_t Slide::* size) const {
    Axes digits{};
    for (int axis = kMaxRank - 1; axis > 0; --axis) {
      if (slides[axis].*size == 1) continue;
      digits[axis] = flat % slides[axis].*size;
      flat /= slides[axis].*size;
    }
    digits[0] = flat;
    return digits;
  }
};

}  // namespace nybble
