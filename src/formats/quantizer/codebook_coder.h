// The coder for the formats in which one code covers several weights. scalar_coder.h says what a coder is.
#pragma once

#include <algorithm>

#include "formats/format.h"
#include "formats/quantizer/codebook_search.h"
#include "formats/quantizer/least_squares.h"

namespace nybble::formats {

template <class F>
class CodebookCoder {
  static constexpr auto kLevels = [] {
    std::pair<int8_t, int8_t> range(127, -128);
    for (const auto& entry : F::kCodebook) range = {std::min(range.first, entry[0]), std::max(range.second, entry[0])};
    return range;
  }();

 public:
  static constexpr int kSize = F::kGroup;
  static constexpr Offsets kOffsets = Offsets::kNone;
  static constexpr float kHighest = kLevels.second + F::shift(0);
  static constexpr float kLowest = -kHighest;

  static Sums measure(const Group& group, const Line& line) {
    Sums sums;
    for (int first = 0; first < kSize; first += kSpan) {
      const Choice choice = choose(group, first, line);
      for (int i = 0; i < kSpan; ++i)
        sums.add(group.importance[first + i], choice.values[i],
                 group.weights[first + i] - choice.values[i] * line.step);
    }
    return sums;
  }

  static void assign(const Group& group, const Line& line, Ints* codes, Ints* signs) {
    for (int first = 0; first < kSize; first += kSpan) {
      const Choice choice = choose(group, first, line);
      std::ranges::copy(choice.codes, codes + first / F::kCodeSpan);
      signs[first / kSpan] = choice.sign;
    }
  }

 private:
  // The weights under one number of the sign field are coded together.
  static constexpr int kSpan = F::kSignSpan;
  using Span = std::array<Floats, kSpan>;
  using Search = CodebookSearch<F::kCodeSpan>;

  struct Choice {
    std::array<Ints, kSpan / F::kCodeSpan> codes;
    Span values;
    Floats distance{};
    Ints sign{};
  };

  static Choice choose(const Group& group, int first, const Line& line) {
    const Floats inverse = quotient(all(1.F), line.step);
    Span target;
    for (int i = 0; i < kSpan; ++i) target[i] = group.weights[first + i] * inverse;
    if constexpr (F::shift(0) != 0)
      return with_better_shift(target, group.importance + first);
    else
      return with_signs(target, group.importance + first);
  }

  static Choice nearest_entries(const Span& target, const Floats* importance) {
    static const Search kSearch(F::kCodebook);
    Choice choice;
    for (int first = 0; first < kSpan; first += F::kCodeSpan) {
      typename Search::Match match;
      kSearch.find(&target[first], importance + first, match);
      choice.codes[first / F::kCodeSpan] = match.code;
      choice.distance += match.distance;
      for (int i = 0; i < F::kCodeSpan; ++i) choice.values[first + i] = match.values[i];
    }
    return choice;
  }

  static Choice with_shift(Span target, const Floats* importance, int sign) {
    const auto shift = static_cast<float>(F::shift(sign));
    for (Floats& number : target) number -= shift;
    Choice choice = nearest_entries(target, importance);
    for (Floats& value : choice.values) value += shift;
    return choice;
  }

  static Choice with_better_shift(const Span& target, const Floats* importance) {
    Choice choice = with_shift(target, importance, 0);
    const Choice other = with_shift(target, importance, 1);
    const Ints better = other.distance < choice.distance;
    for (size_t i = 0; i < choice.codes.size(); ++i) choice.codes[i] = better ? other.codes[i] : choice.codes[i];
    for (int i = 0; i < kSpan; ++i) choice.values[i] = better ? other.values[i] : choice.values[i];
    choice.sign = better & 1;
    return choice;
  }

  /// A bit for each weight that is to be negative. If their count must be even and is not, the weight that loses least
  /// by it gets the wrong sign.
  static Ints negations(const Span& target, const Floats* importance) {
    Ints negated{};
    Ints odd{};
    Ints cheapest{};
    Floats least = all(std::numeric_limits<float>::infinity());
    for (int i = 0; i < kSpan; ++i) {
      negated |= (target[i] < 0) & 1 << i;
      odd ^= target[i] < 0;
      const Floats size = magnitude(target[i]);
      const Floats loss = importance[i] * size * greater(all(4.F * kLevels.first), size + 2.F * kLevels.first);
      cheapest = loss < least ? all(1 << i) : cheapest;
      least = lesser(loss, least);
    }
    return field_width<F>(Field::kSign) < kSpan ? negated ^ (odd & cheapest) : negated;
  }

  static Choice with_signs(Span target, const Floats* importance) {
    const Ints negated = negations(target, importance);
    const auto negate = [&](Span& numbers) {
      for (int i = 0; i < kSpan; ++i) numbers[i] = from_bits(bits_of(numbers[i]) ^ negated >> i << 31);
    };
    negate(target);
    Choice choice = nearest_entries(target, importance);
    negate(choice.values);
    choice.sign = negated;
    return choice;
  }
};

}  // namespace nybble::formats
