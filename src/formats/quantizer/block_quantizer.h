// Quantizes kLanes blocks of any format. There is one method for each of the three ways that formats store scales.
#pragma once

#include "formats/quantizer/codebook_coder.h"
#include "formats/quantizer/effort.h"
#include "formats/quantizer/line_search.h"
#include "formats/quantizer/scalar_coder.h"
#include "formats/quantizer/tile.h"

namespace nybble::formats {

template <class F>
inline constexpr bool kTwoLevels = field_width<F>(Field::kGroupScale) > 0;

template <class F>
auto coder_for() {
  constexpr int kSize = kTwoLevels<F> ? F::kGroup : F::kScaleSpan;
  if constexpr (F::kFamily == Family::kCodebook) {
    return CodebookCoder<F>{};
  } else if constexpr (F::kFamily == Family::kTable) {
    return ScalarCoder<Levels<F::kTable>, kSize>{};
  } else {
    constexpr int kFirst = std::max(0, F::kZero - F::kValueLimit);
    constexpr int kLast = std::min((1 << field_width<F>(Field::kCode)) - 1, F::kZero + F::kValueLimit);
    constexpr Offsets kOffsets = !kHasMin<F> ? Offsets::kNone : kTwoLevels<F> ? Offsets::kNotPositive : Offsets::kAny;
    return ScalarCoder<Ladder<-F::kZero, F::kStep, kFirst, kLast>, kSize, kOffsets>{};
  }
}

template <class F>
class BlockQuantizer {
  using Coder = decltype(coder_for<F>());
  static constexpr int kGroups = F::kWeights / Coder::kSize;
  static constexpr int kLastGroupField = (1 << field_width<F>(Field::kGroupScale)) - 1;
  using GroupScales = Ladder<F::group_scale(0), F::group_scale(1) - F::group_scale(0), 0, kLastGroupField>;
  using GroupMins = Ladder<0, -1, 0, kLastGroupField>;

 public:
  /// No weight may be larger than this. The cap keeps the steps that are tried, times any value, finite.
  static constexpr float kLargestWeight =
      kHasMin<F> ? F::min_scale(F::kLargestScaleField) * std::max(1, kLastGroupField)
                 : std::min(F::scale(F::kLargestScaleField), 0x1p120F) * std::max(-Coder::kLowest, Coder::kHighest) *
                       std::max(-GroupScales::kLowest, GroupScales::kHighest);

  /// Both point to F::kWeights vectors.
  BlockQuantizer(const Floats* weights, const Floats* importance, const Effort& effort)
      : weights_(weights), importance_(importance), effort_(effort) {}

  void write(std::byte* blocks) {
    if constexpr (kTwoLevels<F>)
      fit_two_levels();
    else if constexpr (kHalfScale<F>)
      assign(0, store_halves(search_line<Coder>(group(0), effort_.sweep).line));
    else
      for (int g = 0; g < kGroups; ++g) assign(g, fit_small_scale(g));
    tile_.pack(blocks);
  }

 private:
  using PerGroup = std::array<Floats, kGroups>;
  static constexpr float kScaleUnit = F::scale(float_to_half(1));

  Group group(int g) const { return {weights_ + g * Coder::kSize, importance_ + g * Coder::kSize}; }

  void assign(int g, const Line& line) {
    Coder::assign(group(g), line, tile_.numbers(Field::kCode) + g * Coder::kSize / F::kCodeSpan,
                  tile_.numbers(Field::kSign) + g * field_count<F>(Field::kSign) / kGroups);
  }

  /// Returns the number as it was stored.
  Floats store_half(Field field, Floats number) {
    const Halves halves = nearest_halves(number);
    *tile_.numbers(field) = halves.bits;
    return halves.values;
  }

  Line store_halves(const Line& line) {
    return {store_half(Field::kScale, line.step * (1 / kScaleUnit)) * kScaleUnit,
            kHasMin<F> ? store_half(Field::kMinScale, line.offset) : Floats{}};
  }

  /// Scales of eight bits are few enough to try all that are plausible, from the one that puts the farthest weight at
  /// two thirds of the highest value downward.
  Line fit_small_scale(int g) {
    const Floats reach = magnitude(range_of<Coder::kSize>(group(g).weights).farthest());
    Ints field = each_lane<Ints>(reach * (1.5F / Coder::kHighest),
                                 [](float lane) { return static_cast<int>(F::scale_field(lane)); });
    Ints& best_field = tile_.numbers(Field::kScale)[g] = field;
    Fit best;
    for (int i = 0; i < effort_.scales; ++i, field = greater(field - 1, Ints{})) {
      const Line line{each_lane<Floats>(field, [](int lane) { return F::scale(lane); })};
      const Fit fit{line, Coder::measure(group(g), line)};
      if (i == 0) best = fit;
      best_field = best.keep_better(fit) ? field : best_field;
    }
    return best.line;
  }

  /// Finds the line that each group would like, then the block's scales whose multiples come nearest to those, then the
  /// multiples that really are best, and last refits the block's scales to them.
  void fit_two_levels() {
    std::array<Fit, kGroups> wishes;
    for (int g = 0; g < kGroups; ++g) wishes[g] = search_line<Coder>(group(g), effort_.sweep);
    Line unit{fit_unit<GroupScales>(wishes, &Line::step, &Sums::value_value, kScaleUnit)};
    if constexpr (kHasMin<F>) unit.offset = fit_unit<GroupMins>(wishes, &Line::offset, &Sums::importance, 1);
    unit = store_halves(unit);

    std::array<Line, kGroups> multiples;
    Sums block;
    for (int g = 0; g < kGroups; ++g) {
      const Fit fit = fit_multiples(g, wishes[g], unit);
      multiples[g] = fit.line;
      block.add_group(fit.sums, fit.line.step, fit.line.offset);
    }
    unit = store_halves(refit<(kHasMin<F> ? Offsets::kAny : Offsets::kNone)>({unit, block}).line);
    for (int g = 0; g < kGroups; ++g) assign(g, {unit.step * multiples[g].step, unit.offset * multiples[g].offset});
  }

  /// The groups' steps (or offsets) are themselves numbers to quantize. How fast a group's error grows as its step
  /// moves is that step's importance.
  template <class Multiples>
  Floats fit_unit(const std::array<Fit, kGroups>& wishes, Floats Line::* wish, Floats Sums::* stiffness,
                  float half_unit) const {
    PerGroup numbers;
    PerGroup importance;
    for (int g = 0; g < kGroups; ++g) {
      numbers[g] = wishes[g].line.*wish;
      importance[g] = wishes[g].sums.*stiffness;
    }
    const Floats unit =
        search_line<ScalarCoder<Multiples, kGroups>>({numbers.data(), importance.data()}, effort_.unit).line.step;
    // The smallest halves are far apart. This makes them round outward, since a unit that is too small would clip.
    return from_bits(bits_of(magnitude(unit) + 0x1.fp-26F * half_unit) | sign_bit(unit));
  }

  /// Stores the group's best multiples of the block's scales, and returns them in place of a line.
  Fit fit_multiples(int g, const Fit& wish, const Line& unit) {
    const Floats mean_value = quotient(wish.sums.value, wish.sums.importance);
    const Line inverse{quotient(all(1.F), unit.step), quotient(all(1.F), unit.offset)};
    Fit best{.sums = {.error = all(std::numeric_limits<float>::infinity())}};
    for (int i = 0; i < effort_.scales; ++i) {
      const Floats scale = GroupScales::near(wish.line.step * inverse.step, i, effort_.scales).value;
      // A different step turns the line about the group's middle.
      const Floats offset = wish.line.offset + (wish.line.step - scale * unit.step) * mean_value;
      for (int j = 0; j < (kHasMin<F> ? effort_.mins : 1); ++j) {
        const Floats min = kHasMin<F> ? GroupMins::near(offset * inverse.offset, j, effort_.mins).value : Floats{};
        best.keep_better({{scale, min}, Coder::measure(group(g), {scale * unit.step, min * unit.offset})});
      }
    }
    tile_.numbers(Field::kGroupScale)[g] = GroupScales::nearest(best.line.step).code;
    if constexpr (kHasMin<F>) tile_.numbers(Field::kGroupMin)[g] = GroupMins::nearest(best.line.offset).code;
    return best;
  }

  const Floats* weights_;
  const Floats* importance_;
  const Effort& effort_;
  Tile<F> tile_;
};

}  // namespace nybble::formats
