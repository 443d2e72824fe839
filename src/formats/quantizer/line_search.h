// The search for a group's step and offset. The error has many local minima, so the search starts from a spread of
// lines, takes each to its least-squares optimum, and then polishes the best by coding and refitting in turn.
#pragma once

#include <algorithm>

#include "formats/quantizer/least_squares.h"

namespace nybble::formats {

/// The lines to start from. The first takes the group's extremes to the extreme values; the others stretch the group
/// by evenly spread factors. Above one they clip its extremes, and below one they leave values unused.
struct Sweep {
  int starts = 1;
  float least_stretch = 1;
  float most_stretch = 1;
  int polishes = 0;

  float stretch(float fraction) const { return least_stretch + (most_stretch - least_stretch) * fraction; }
};

struct Range {
  Floats lowest;
  Floats highest;

  Floats farthest() const { return -lowest > highest ? lowest : highest; }
};

template <int size>
Range range_of(const Floats* weights) {
  Range range{weights[0], weights[0]};
  for (int i = 0; i < size; i += 2) {
    range.lowest = lesser(range.lowest, lesser(weights[i], weights[i + 1]));
    range.highest = greater(range.highest, greater(weights[i], weights[i + 1]));
  }
  return range;
}

/// Starts lie on a golden-ratio lattice, which covers a square evenly with any number of points. With offsets, its two
/// axes stretch the two ends of the group. Without, the second picks the end of the values that the farthest weight
/// goes to.
template <class Coder>
Line starting_line(const Range& range, const Sweep& sweep, int start) {
  const float along = (static_cast<float>(start) - 0.5F) / static_cast<float>(std::max(1, sweep.starts - 1));
  const float across = static_cast<float>((start * 40503 + 0x2000) & 0xffff) / 0x10000;
  const float stretch = start == 0 ? 1 : sweep.stretch(along);
  if constexpr (Coder::kOffsets != Offsets::kNone) {
    const float low_stretch = start == 0 ? 1 : sweep.stretch(across);
    const Floats lowest = Coder::kOffsets == Offsets::kAny ? range.lowest : lesser(range.lowest, Floats{});
    const Floats step = (range.highest - lowest) * (2 / (Coder::kHighest * (stretch + low_stretch)));
    return {step, lowest + step * (Coder::kHighest * (low_stretch - 1) / 2)};
  } else if constexpr (Coder::kLowest == -Coder::kHighest) {
    return {magnitude(range.farthest()) * (1 / (Coder::kHighest * stretch))};
  } else {
    constexpr float kLongEnd = -Coder::kLowest > Coder::kHighest ? Coder::kLowest : Coder::kHighest;
    constexpr float kShortEnd = Coder::kLowest + Coder::kHighest - kLongEnd;
    const bool mirrored = kShortEnd * kLongEnd < 0 && start > 2 && across > 0.6F;
    return {range.farthest() * (1 / ((mirrored ? kShortEnd : kLongEnd) * stretch))};
  }
}

template <class Coder>
Fit search_line(const Group& group, const Sweep& sweep) {
  const Range range = range_of<Coder::kSize>(group.weights);
  Fit best{.sums = {.error = all(std::numeric_limits<float>::infinity())}};
  for (int trial = 0; trial < sweep.starts + sweep.polishes; ++trial) {
    const Line line = trial < sweep.starts ? starting_line<Coder>(range, sweep, trial) : best.line;
    best.keep_better(refit<Coder::kOffsets>({line, Coder::measure(group, line)}));
  }
  return best;
}

}  // namespace nybble::formats
