#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "nybble/operations/convolutions.h"

namespace nybble {

/// A window of `taps` elements that stands at each of `places` places along an axis of `size` elements.
struct Slide {
  static constexpr int64_t kLargest = int64_t{1} << 30;  ///< Of what users choose, so that products of two are safe.

  int64_t size = 1;
  int64_t places = 1;
  int64_t taps = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t padding = 0;

  /// Which element a tap stands on. It may be off the axis.
  constexpr int64_t at(int64_t place, int64_t tap) const { return place * stride + tap * dilation - padding; }
  constexpr bool holds(int64_t index) const { return index >= 0 && index < size; }

  /// From `first` up to but not including `end`.
  struct Span {
    int64_t first = 0;
    int64_t end = 0;
  };
  /// The taps that stand on the axis at a place, and the places at which a tap does.
  constexpr Span taps_inside(int64_t place) const { return inside(at(place, 0), dilation, taps); }
  constexpr Span places_inside(int64_t tap) const { return inside(at(0, tap), stride, places); }

 private:
  constexpr Span inside(int64_t start, int64_t step, int64_t count) const {
    const auto steps_to = [&](int64_t index) {
      if (index <= start) return int64_t{0};
      if (index > start + (count - 1) * step) return count;
      return step == 1 ? index - start : (index - start + step - 1) / step;
    };
    return {steps_to(0), steps_to(size)};
  }
};

/// A slide for each axis of `window`, with its size and places still to be set. Throws in the operation's name.
std::vector<Slide> checked_slides(std::string_view operation, const Shape& window, const Steppings& steps);

/// The slides of `window` over the last axes of `x`. Throws in the operation's name if it does not fit.
std::vector<Slide> slides_over(std::string_view operation, const Tensor& x, const Shape& window,
                               const Steppings& steps);

}  // namespace nybble
