#include <cmath>

#include "base/fail.h"
#include "formats/block.h"
#include "formats/plain.h"
#include "formats/rounding.h"

namespace nybble {
namespace {

using namespace formats;

template <class F>
void encode_groups(const float* weights, std::byte* bytes) {
  constexpr int kGroups = F::kWeights / F::kGroup;
  constexpr int kLastCode = (1 << field_width<F>(Field::kCode)) - 1;
  constexpr int kLastScale = (1 << field_width<F>(Field::kGroupScale)) - 1;
  std::array<float, kGroups> steps{}, mins{};
  for (int g = 0; g < kGroups; ++g) {
    const Extremes extremes = extremes_of(weights + g * F::kGroup, F::kGroup);
    mins[g] = std::max(0.F, -extremes.lowest);
    steps[g] = kHasMin<F> ? (extremes.highest + mins[g]) / kLastCode : extremes.farthest / value<F>(0);
  }
  const auto nearest = [](float number, float unit, int zero, int last) {
    return unit == 0 ? zero : std::clamp(static_cast<int>(std::lrint(number / unit)) + zero, 0, last);
  };
  Block<F> block;
  block.scales[0] = float_to_half(std::abs(extremes_of(steps.data(), kGroups).farthest) / F::group_scale(kLastScale));
  if constexpr (kHasMin<F>) block.min_scales[0] = float_to_half(std::ranges::max(mins) / kLastScale);
  for (int g = 0; g < kGroups; ++g) {
    block.group_scales[g] = nearest(steps[g], F::scale(block.scales[0]), -F::group_scale(0), kLastScale);
    if constexpr (kHasMin<F>) block.group_mins[g] = nearest(mins[g], F::min_scale(block.min_scales[0]), 0, kLastScale);
  }
  for (int i = 0; i < F::kWeights; ++i)
    block.codes[i] = nearest(weights[i] - block.offset(i), block.step(i), F::kZero, kLastCode);
  block.pack(bytes);
}

}  // namespace

void encode(Type type, std::span<const float> from, std::span<std::byte> to, std::span<const float> /*importance*/) {
  require(std::ssize(to) == byte_size(type, std::ssize(from)), "{} bytes of {} are not {} elements", to.size(), type,
          from.size());
  const bool plain = with_format<AllPlain>(type, [&]<class F>(F /*format*/) {
    for (size_t i = 0; i < from.size(); ++i) F::store(&to[i * F::kBytes], from[i]);
  });
  if (plain) return;
  for (const float weight : from) require(std::isfinite(weight), "{} cannot hold a weight that is {}", type, weight);
  if (round_blocks(type, from.data(), std::ssize(from), to.data())) return;
  const bool found = with_format<std::tuple<Q2_K, Q3_K, Q4_K, Q5_K, Q6_K>>(type, [&]<class F>(F /*format*/) {
    for (size_t i = 0; i < from.size() / F::kWeights; ++i) encode_groups<F>(&from[i * F::kWeights], &to[i * F::kBytes]);
  });
  require(found, "there is no quantizer for {}", type);
}

}  // namespace nybble
