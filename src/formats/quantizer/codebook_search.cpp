#include "formats/quantizer/codebook_search.h"

#include <algorithm>
#include <set>

#include "base/vectorized.h"

namespace nybble::formats {
namespace {

// Distances are never negative, so they compare as integers do, and their lowest bits can carry a form's number.
constexpr int kFormMask = 0x7f;

}  // namespace

template <int span>
CodebookSearch<span>::CodebookSearch(std::span<const Entry> codebook)
    : codebook_(codebook), codes_(size_t{kForms} * kForms) {
  std::set<int8_t> levels;
  for (const Entry& entry : codebook) levels.insert(entry.begin(), entry.end());
  std::copy_n(levels.begin(), kLevels, levels_.begin());

  std::array<std::vector<uint8_t>, kForms> backs;
  for (size_t code = 0; code < codebook.size(); ++code) {
    const int front = form_of(std::span(codebook[code]).first(span / 2));
    const int back = form_of(std::span(codebook[code]).last(span / 2));
    codes_[front * kForms + back] = code;
    backs[front].push_back(back);
  }
  for (int front = 0; front < kForms; ++front) {
    for (size_t next = 0; next < backs[front].size();) {
      Bundle& bundle = bundles_.emplace_back(Bundle{.front = static_cast<uint8_t>(front)});
      for (uint16_t& back : bundle.backs) back = backs[front][next++ % backs[front].size()] * sizeof(Floats);
    }
  }
}

template <int span>
int CodebookSearch<span>::form_of(std::span<const int8_t> half) const {
  int form = 0;
  for (const int8_t value : half) form = form * kLevels + (std::ranges::find(levels_, value) - levels_.begin());
  return form;
}

template <int span>
void CodebookSearch<span>::tabulate(const Floats* target, const Floats* importance, Distances& distances) const {
  const auto all_sums = []<size_t count>(const std::array<Floats, count>& a, const std::array<Floats, count>& b,
                                         Floats* sums) {
    for (size_t i = 0; i < count; ++i) {
#pragma GCC unroll 9
      for (size_t j = 0; j < count; ++j) sums[i * count + j] = a[i] + b[j];
    }
  };
  std::array<std::array<Floats, kLevels>, span / 2> singles;
  for (int i = 0; i < span / 2; ++i) {
    for (int level = 0; level < kLevels; ++level) {
      const Floats difference = target[i] - levels_[level];
      singles[i][level] = importance[i] * difference * difference;
    }
  }
  if constexpr (span == 4) {
    all_sums(singles[0], singles[1], distances.data());
  } else {
    std::array<std::array<Floats, kPairs>, 2> pairs;
    all_sums(singles[0], singles[1], pairs[0].data());
    all_sums(singles[2], singles[3], pairs[1].data());
    all_sums(pairs[0], pairs[1], distances.data());
  }
}

template <int span>
void CodebookSearch<span>::search(const Floats* target, const Floats* importance, Match& match) const {
  Distances fronts;
  Distances backs;
  tabulate(target, importance, fronts);
  tabulate(target + span / 2, importance + span / 2, backs);
  for (int form = 0; form < kForms; ++form) backs[form] = from_bits((bits_of(backs[form]) & ~kFormMask) | form);

  const auto back_at = [&](size_t offset) {
    return bits_of(*reinterpret_cast<const Floats*>(reinterpret_cast<const std::byte*>(backs.data()) + offset));
  };
  Ints least = all(std::numeric_limits<int>::max());
  Ints best_back{};
  for (const Bundle& bundle : bundles_) {
    Ints back = back_at(bundle.backs[0]);
#pragma GCC unroll 8
    for (size_t i = 1; i < bundle.backs.size(); ++i) back = lesser(back, back_at(bundle.backs[i]));
    const Ints distance = (bits_of(fronts[bundle.front] + from_bits(back)) & ~kFormMask) | bundle.front;
    best_back = least > distance ? back : best_back;
    least = lesser(least, distance);
  }

  match.distance = from_bits(least & ~kFormMask);
  match.code =
      each_lane<Ints>((least & kFormMask) * kForms + (best_back & kFormMask), [&](int i) { return codes_[i]; });
  for (int first = 0; first < span; first += 4) {
    const Ints four = each_lane<Ints>(match.code, [&](int code) {
      int32_t bytes = 0;
      std::memcpy(&bytes, &codebook_[code][first], sizeof(bytes));
      return bytes;
    });
    for (int i = 0; i < 4; ++i) match.values[first + i] = to_floats(four << (24 - 8 * i) >> 24);
  }
}

template <int span>
void CodebookSearch<span>::find(const Floats* target, const Floats* importance, Match& match) const {
  vectorized([&] { search(target, importance, match); });
}

template class CodebookSearch<4>;
template class CodebookSearch<8>;

}  // namespace nybble::formats
