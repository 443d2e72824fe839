#include "nybble/operations/frequencies.h"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>

#include "base/fail.h"

namespace nybble {
namespace {

constexpr int64_t kMostPairs = 1 << 20;

struct Place {
  size_t section = 0;
  int64_t rank = 0;  ///< How many pairs have a higher frequency.
};

Place place_of(int64_t pair, const FrequencyOptions& options) {
  const std::vector<int>& sections = options.sections;
  if (sections.empty()) return {0, pair};
  int64_t within = pair % std::reduce(sections.begin(), sections.end(), int64_t{0});
  if (options.sectioning == Sectioning::kInterleaved) {
    const auto turn = static_cast<size_t>(within % 3);
    return {within / 3 < sections[turn] ? turn : 3, pair};
  }
  size_t section = 0;
  while (within >= sections[section]) within -= sections[section++];
  return {section, options.sectioning == Sectioning::kRestarting ? within : pair};
}

/// How much of its unscaled frequency a pair keeps, in a spectrum of `span` pairs.
double kept_share(int64_t pair, double span, const FrequencyOptions& options) {
  const Yarn& yarn = options.yarn;
  if (yarn.strength == 0) return 0;
  const auto pair_with = [&](double turns) {
    return span * std::log(static_cast<double>(yarn.original_context) / (2 * std::numbers::pi * turns)) /
           std::log(options.base);
  };
  const double fast = pair_with(yarn.fast_turns);
  const double slow = pair_with(yarn.slow_turns);
  const double first = std::max(yarn.whole_pairs ? std::floor(fast) : fast, 0.0);
  const double last = std::min(yarn.whole_pairs ? std::ceil(slow) : slow, 2 * span - 1);
  const double along = (static_cast<double>(pair) - first) / std::max(last - first, 0.001);
  return yarn.strength * (1 - std::clamp(along, 0.0, 1.0));
}

void check(int64_t pairs, const FrequencyOptions& options) {
  const std::vector<int>& sections = options.sections;
  const Yarn& yarn = options.yarn;
  require(pairs >= 0 && pairs <= kMostPairs, "rope_frequencies: takes 0 to {} pairs, not {}", kMostPairs, pairs);
  require(options.base > 0 && options.scale > 0, "rope_frequencies: the base {} and the scale {} must be positive",
          options.base, options.scale);
  require(sections.empty() || (std::ranges::min(sections) >= 0 && std::ranges::max(sections) > 0),
          "rope_frequencies: the sections must not be negative, nor all zero");
  require(options.sectioning != Sectioning::kInterleaved || sections.size() == 4,
          "rope_frequencies: interleaving takes four sections, not {}", sections.size());
  require(yarn.strength == 0 ||
              (options.base > 1 && yarn.original_context >= 0 && yarn.fast_turns >= 0 && yarn.slow_turns >= 0),
          "rope_frequencies: YaRN needs a base above 1, and a context and turns that are not negative");
}

}  // namespace

Frequencies rope_frequencies(int64_t pairs, const FrequencyOptions& options) {
  check(pairs, options);
  const double span = static_cast<double>(pairs) / (options.sectioning == Sectioning::kRestarting ? 2 : 1);
  Frequencies result{std::vector<float>(pairs * std::max<size_t>(options.sections.size(), 1))};
  for (int64_t pair = 0; pair < pairs; ++pair) {
    const auto [section, rank] = place_of(pair, options);
    const double factor = std::lerp(double{options.scale}, 1.0, kept_share(pair, span, options));
    result.values[section * pairs + pair] =
        static_cast<float>(std::pow(options.base, -static_cast<double>(rank) / span) * factor);
  }
  if (options.yarn.strength != 0) result.magnitude = 1 - 0.1F * std::log(options.scale);
  return result;
}

}  // namespace nybble
