#pragma once

#include <algorithm>

#include "graph/operation.h"
#include "nybble/operations/shaping.h"

namespace nybble {

/// How one axis of `size` elements becomes one of `new_size`. Both are positive and below 2^30. Constexpr, for GPU
/// kernels too. Positions are exact fractions, so a long axis is as accurate as a short one.
struct Resampling {
  int64_t size = 1;
  int64_t new_size = 1;
  Filter filter = Filter::kLinear;  ///< Never kNearest.
  bool align_corners = false;

  /// A new element's position among the old ones.
  template <class T>
  struct Position {
    int64_t whole;
    T fraction;
  };

  /// Every new element is a weighted sum of this many old ones, divided by the sum of the weights.
  constexpr int64_t taps() const { return 2 * reach(); }

  template <class T>
  constexpr Position<T> position(int64_t index) const {
    const int64_t unit = align_corners ? std::max<int64_t>(new_size - 1, 1) : 2 * new_size;
    // One more than the position, so that the division rounds down.
    const int64_t units = (align_corners ? index * (size - 1) : (2 * index + 1) * size - new_size) + unit;
    return {units / unit - 1, static_cast<T>(units % unit) / static_cast<T>(unit)};
  }

  template <class T>
  constexpr int64_t source(const Position<T>& at, int64_t tap) const {
    return std::clamp<int64_t>(at.whole + offset(tap), 0, size - 1);
  }

  template <class T>
  constexpr T weight(const Position<T>& at, int64_t tap) const {
    const T ahead = static_cast<T>(offset(tap)) - at.fraction;
    T distance = ahead < 0 ? -ahead : ahead;
    if (filter == Filter::kCubic) {
      constexpr T kA = -0.75;
      return distance <= 1 ? ((kA + 2) * distance - (kA + 3)) * distance * distance + 1
                           : kA * (((distance - 5) * distance + 8) * distance - 4);
    }
    if (filter == Filter::kAntialiased) {
      if (source(at, tap) != at.whole + offset(tap)) return 0;
      if (new_size < size) distance *= static_cast<T>(new_size) / static_cast<T>(size);
    }
    return distance < 1 ? 1 - distance : 0;
  }

  /// Calls `use(tap, source, weight)` for each tap of one new element, with weights that add up to one.
  template <class Use>
  constexpr void for_each_tap(int64_t index, const Use& use) const {
    const auto at = position<float>(index);
    double total = 0;
    for (int64_t tap = 0; tap < taps(); ++tap) total += weight(at, tap);
    for (int64_t tap = 0; tap < taps(); ++tap) use(tap, source(at, tap), weight(at, tap) / static_cast<float>(total));
  }

 private:
  constexpr int64_t reach() const {
    if (filter == Filter::kAntialiased) return (size + new_size - 1) / new_size;
    return filter == Filter::kCubic ? 2 : 1;
  }
  constexpr int64_t offset(int64_t tap) const { return tap + 1 - reach(); }
};

/// `resize` of the last two axes of contiguous F32 `x`, whose leading sizes are the result's.
struct Interpolate {
  Tensor x;
  Resampling down;
  Resampling across;

  static std::string name() { return "interpolate"; }
  std::vector<Tensor> inputs() const { return {x}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
