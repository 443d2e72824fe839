// Coders for the formats in which each weight has its own code.
//
// A coder gives a group the best codes for a line. It has kSize, the weights in a group; kOffsets; kLowest and
// kHighest, its extreme values; `measure`, which returns the sums for those codes; and `assign`, which writes them.
#pragma once

#include <algorithm>

#include "formats/format.h"
#include "formats/quantizer/least_squares.h"

namespace nybble::formats {

struct Rounding {
  Ints code;
  Floats value;
};

/// The values `zero + code * rise`, for codes from `first` to `last`.
template <int zero, int rise, int first, int last>
struct Ladder {
  static constexpr float kZero = zero;
  static constexpr float kRise = rise;
  static constexpr float kLowest = std::min(zero + first * rise, zero + last * rise);
  static constexpr float kHighest = std::max(zero + first * rise, zero + last * rise);

  static Rounding nearest(Floats number) {
    // Floats near this are one apart, so adding it rounds, and leaves the integer in the low bits.
    constexpr float kRounder = 0x1.8p23F;
    constexpr int kCodeZero = std::bit_cast<int>(kRounder);
    const Floats sum = rise == 1 ? number + (kRounder - kZero) : (number - kZero) * (1 / kRise) + kRounder;
    const Ints held = lesser(greater(bits_of(sum), all(kCodeZero + first)), all(kCodeZero + last));
    const Floats value =
        rise == 1 ? from_bits(held) - (kRounder - kZero) : (from_bits(held) - kRounder) * kRise + kZero;
    return {held - kCodeZero, value};
  }

  /// The `index`th of the `count` rungs that are nearest to `number`, if the ladder is long enough.
  static Rounding near(Floats number, int index, int count) {
    return nearest(number + (static_cast<float>(index) - static_cast<float>(count - 1) / 2) * kRise);
  }
};

/// The values of a table, in any order.
template <std::array<int8_t, 16> table>
class Levels {
  struct Level {
    int value;
    int code;
    auto operator<=>(const Level&) const = default;
  };
  static constexpr auto kSorted = [] {
    std::array<Level, table.size()> levels{};
    for (int code = 0; code < std::ssize(table); ++code) levels[code] = {table[code], code};
    std::ranges::sort(levels);
    return levels;
  }();

 public:
  static constexpr float kLowest = kSorted.front().value;
  static constexpr float kHighest = kSorted.back().value;

  /// Climbs one level for each midpoint that `number` is above.
  static Rounding nearest(Floats number) {
    Ints code = all(kSorted[0].code);
    Ints value = all(kSorted[0].value);
#pragma GCC unroll 16
    for (size_t i = 1; i < table.size(); ++i) {
      const Ints above = number > static_cast<float>(kSorted[i - 1].value + kSorted[i].value) / 2;
      code += above & (kSorted[i].code - kSorted[i - 1].code);
      value += above & (kSorted[i].value - kSorted[i - 1].value);
    }
    return {code, to_floats(value)};
  }
};

template <class Values, int size, Offsets offsets = Offsets::kNone>
struct ScalarCoder : Values {
  static constexpr int kSize = size;
  static constexpr Offsets kOffsets = offsets;

  static Sums measure(const Group& group, const Line& line) {
    const Floats inverse = quotient(all(1.F), line.step);
    Sums sums;
    for (int i = 0; i < size; ++i) {
      const Floats weight = above_offset(group.weights[i], line);
      const Floats value = Values::nearest(weight * inverse).value;
      sums.add(group.importance[i], value, weight - value * line.step);
    }
    return sums;
  }

  static void assign(const Group& group, const Line& line, Ints* codes, Ints* /*signs*/) {
    const Floats inverse = quotient(all(1.F), line.step);
    for (int i = 0; i < size; ++i) codes[i] = Values::nearest(above_offset(group.weights[i], line) * inverse).code;
  }

 private:
  static Floats above_offset(Floats weight, const Line& line) {
    return offsets == Offsets::kNone ? weight : weight - line.offset;
  }
};

}  // namespace nybble::formats
