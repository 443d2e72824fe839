#include "models/rope_scaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>

namespace nybble {
namespace {

constexpr auto kKnownKeys = std::to_array<std::string_view>({"type", "factor", "attn_factor", "original_context_length",
                                                             "finetuned", "yarn_ext_factor", "yarn_attn_factor",
                                                             "yarn_beta_fast", "yarn_beta_slow", "yarn_truncate"});

std::string read_scaling_type(const Settings& settings) {
  constexpr std::string_view kPrefix = "rope.scaling.";
  const auto type = settings.get<std::string>("rope.scaling.type", "linear");
  settings.check(type == "none" || type == "linear" || type == "yarn", "rope.scaling.type",
                 fmt::format("is '{}', but only none, linear and yarn are supported", type));
  for (const std::string& key : settings.keys(kPrefix))
    settings.check(std::ranges::count(kKnownKeys, key.substr(kPrefix.size())) > 0, key, "is not supported");
  return type;
}

/// Older files use another key, and some write zero for no scaling.
float read_factor(const Settings& settings) {
  const char* key = settings.has("rope.scaling.factor") ? "rope.scaling.factor" : "rope.scale_linear";
  return settings.get(key, 0.0F) == 0 ? 1 : settings.positive(key);
}

/// How much of the scaling each pair takes under YaRN (arxiv.org/abs/2309.00071): none if it turns many times within
/// the original context, all of it if it turns less than once, and a ramp between.
std::vector<double> yarn_shares(const Settings& settings, const Dimensions& size, int64_t pairs, double base) {
  settings.check(settings.get("rope.scaling.yarn_ext_factor", 1.0F) == 1, "rope.scaling.yarn_ext_factor",
                 "is supported only when it is 1");
  settings.check(base > 1, "rope.freq_base", "must be above 1 for YaRN");
  const double context = settings.count("rope.scaling.original_context_length", size.context);
  const auto pair_that_turns = [&](double times) {
    return pairs * std::log(context / (2 * std::numbers::pi * times)) / std::log(base);
  };
  const double fast = pair_that_turns(settings.positive("rope.scaling.yarn_beta_fast", 32));
  const double slow = pair_that_turns(settings.positive("rope.scaling.yarn_beta_slow", 1));
  const bool whole = settings.get("rope.scaling.yarn_truncate", true);
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, 2.0 * pairs - 1);
  std::vector<double> shares(pairs);
  for (int64_t i = 0; i < pairs; ++i) shares[i] = std::clamp((i - first) / std::max(last - first, 1e-3), 0.0, 1.0);
  return shares;
}

/// Llama 3's scaling is stored as a divisor for each pair.
std::vector<float> read_divisors(const Settings& settings, Weights& weights, int64_t pairs) {
  const std::string name = "rope_freqs.weight";
  std::vector<float> divisors = weights.has(name) ? weights.values(name, {pairs}) : std::vector<float>(pairs, 1);
  require(std::ranges::min(divisors) > 0, "{}: the tensor '{}' must be positive", settings.source(), name);
  return divisors;
}

}  // namespace

RopeFrequencies RopeFrequencies::load(const Settings& settings, Weights& weights, const Dimensions& size) {
  const int64_t rotated = settings.count("rope.dimension_count", size.head_size);
  settings.check(rotated % 2 == 0 && rotated <= size.head_size, "rope.dimension_count",
                 fmt::format("is {}, but must be even and at most the head size {}", rotated, size.head_size));
  const int64_t pairs = rotated / 2;
  const double base = settings.positive("rope.freq_base", 10000);
  const std::string type = read_scaling_type(settings);
  const double factor = type == "none" ? 1 : read_factor(settings);

  const std::vector<double> shares =
      type == "yarn" ? yarn_shares(settings, size, pairs, base) : std::vector(pairs, 1.0);
  const std::vector<float> divisors = read_divisors(settings, weights, pairs);
  std::vector<float> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i)
    frequencies[i] = std::pow(base, -2.0 * i / rotated) * std::lerp(1.0, 1 / factor, shares[i]) / divisors[i];

  float magnitude = settings.positive("rope.scaling.attn_factor", 1);
  if (type == "yarn")
    magnitude *= settings.positive("rope.scaling.yarn_attn_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  return {weights.constant(frequencies), magnitude};
}

}  // namespace nybble
