// Once codes are chosen, the error is a quadratic in the step and the offset, whose minimum has a closed form.
#pragma once

#include "formats/quantizer/lanes.h"

namespace nybble::formats {

/// Consecutive weights that share a step and an offset, and how much each one's squared error counts.
struct Group {
  const Floats* weights;
  const Floats* importance;
};

/// A weight is stored as step * value + offset.
struct Line {
  Floats step{};
  Floats offset{};
};

/// Importance-weighted sums over a group. They are of residuals, not of weights, so that little is lost to cancelling.
struct Sums {
  Floats error{};
  Floats residual_value{};
  Floats value_value{};
  // These matter only to formats with offsets.
  Floats residual{};
  Floats value{};
  Floats importance{};

  void add(Floats its_importance, Floats its_value, Floats its_residual) {
    const Floats weighted_value = its_importance * its_value;
    const Floats weighted_residual = its_importance * its_residual;
    error += weighted_residual * its_residual;
    residual_value += weighted_residual * its_value;
    value_value += weighted_value * its_value;
    residual += weighted_residual;
    value += weighted_value;
    importance += its_importance;
  }

  /// Adds a group whose values are all multiplied by `scale` and whose offset is multiplied by `min`.
  void add_group(const Sums& group, Floats scale, Floats min) {
    error += group.error;
    residual_value += scale * group.residual_value;
    value_value += scale * scale * group.value_value;
    residual += min * group.residual;
    value += scale * min * group.value;
    importance += min * min * group.importance;
  }
};

enum class Offsets : uint8_t { kNone, kAny, kNotPositive };

/// A line, its error, and how fast that grows as the line moves.
struct Fit {
  Line line;
  Sums sums;

  /// Returns the lanes in which `other` was better.
  Ints keep_better(const Fit& other) {
    const Ints better = other.sums.error < sums.error;
    const auto keep = [&](Floats& mine, Floats theirs) { mine = better ? theirs : mine; };
    keep(line.step, other.line.step);
    keep(line.offset, other.line.offset);
    keep(sums.error, other.sums.error);
    keep(sums.residual_value, other.sums.residual_value);
    keep(sums.value_value, other.sums.value_value);
    keep(sums.residual, other.sums.residual);
    keep(sums.value, other.sums.value);
    keep(sums.importance, other.sums.importance);
    return better;
  }
};

/// The best line for the same codes.
template <Offsets offsets>
Fit refit(Fit fit) {
  Sums& sums = fit.sums;
  Line move;
  if constexpr (offsets == Offsets::kNone) {
    move.step = quotient(sums.residual_value, sums.value_value);
    sums.error -= move.step * sums.residual_value;
  } else {
    const Floats product = sums.value_value * sums.importance;
    const Floats determinant = product - sums.value * sums.value;
    // Where the values are all but equal, the step cannot be told from the offset, and stays.
    move.step = quotient(sums.residual_value * sums.importance - sums.residual * sums.value,
                         determinant > 1e-5F * product ? determinant : 0);
    move.offset = quotient(sums.residual - move.step * sums.value, sums.importance);
    if constexpr (offsets == Offsets::kNotPositive) {
      const Ints positive = move.offset > -fit.line.offset;
      move.offset = positive ? -fit.line.offset : move.offset;
      move.step = positive ? quotient(sums.residual_value - move.offset * sums.value, sums.value_value) : move.step;
    }
    sums.error += move.step * (move.step * sums.value_value + 2 * (move.offset * sums.value - sums.residual_value)) +
                  move.offset * (move.offset * sums.importance - 2 * sums.residual);
  }
  return {{fit.line.step + move.step, fit.line.offset + move.offset}, sums};
}

}  // namespace nybble::formats
