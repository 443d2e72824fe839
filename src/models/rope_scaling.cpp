#include "models/rope_scaling.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <numbers>

namespace nybble {
namespace {

constexpr auto kKnownKeys = std::to_array<std::string_view>({"type", "factor", "attn_factor", "original_context_length",
                                                             "finetuned", "yarn_ext_factor", "yarn_attn_factor",
                                                             "yarn_beta_fast", "yarn_beta_slow", "yarn_truncate"});

std::string read_scaling_type(const Settings& settings) {
  constexpr std::string_view kPrefix = "rope.scaling.";
  const auto type = settings.get<std::string>("rope.scaling.type", "linear");
  settings.check(type == "none" || type == "linear" || type == "yarn" || type == "longrope", "rope.scaling.type",
                 fmt::format("is '{}', but only none, linear, yarn and longrope are supported", type));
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
  // Early files of gpt-oss lack the key, though that model is known to do without.
  const bool whole = settings.get("rope.scaling.yarn_truncate", settings.architecture() != "gpt-oss");
  const double first = std::max(whole ? std::floor(fast) : fast, 0.0);
  const double last = std::min(whole ? std::ceil(slow) : slow, 2.0 * pairs - 1);
  std::vector<double> shares(pairs);
  for (int64_t i = 0; i < pairs; ++i) shares[i] = std::clamp((i - first) / std::max(last - first, 1e-3), 0.0, 1.0);
  return shares;
}

/// Llama 3's scaling and LongRoPE's are stored as a divisor for each pair.
std::vector<float> read_divisors(const Settings& settings, Weights& weights, const std::string& name, int64_t pairs) {
  std::vector<float> divisors = weights.values(name, {pairs});
  require(std::ranges::min(divisors) > 0, "{}: the tensor '{}' must be positive", settings.source(), name);
  return divisors;
}

int64_t read_pairs(const Settings& settings, const char* key, const Dimensions& size) {
  const int64_t rotated = settings.count(key, size.head_size);
  settings.check(rotated % 2 == 0 && rotated <= size.head_size, key,
                 fmt::format("is {}, but must be even and at most the head size {}", rotated, size.head_size));
  return rotated / 2;
}

Tensor frequencies_of(Weights& weights, int64_t pairs, double base, const std::function<double(int64_t pair)>& scale) {
  std::vector<float> frequencies(pairs);
  for (int64_t i = 0; i < pairs; ++i) frequencies[i] = std::pow(base, -1.0 * i / pairs) * scale(i);
  return weights.constant({pairs}, frequencies);
}

}  // namespace

RopeFrequencies RopeFrequencies::load(const Settings& settings, Weights& weights, const Dimensions& size) {
  const int64_t pairs = read_pairs(settings, "rope.dimension_count", size);
  const double base = settings.positive("rope.freq_base", 10000);
  const std::string type = read_scaling_type(settings);
  const double factor = type == "none" ? 1 : read_factor(settings);
  const std::vector<double> shares =
      type == "yarn" ? yarn_shares(settings, size, pairs, base) : std::vector(pairs, 1.0);
  const auto divided_by = [&](const std::string& name, bool is_stored) {
    const std::vector<float> divisors =
        is_stored ? read_divisors(settings, weights, name, pairs) : std::vector<float>(pairs, 1);
    return frequencies_of(weights, pairs, base,
                          [&](int64_t i) { return std::lerp(1.0, 1 / factor, shares[i]) / divisors[i]; });
  };

  float magnitude = settings.positive("rope.scaling.attn_factor", 1);
  if (type == "yarn")
    magnitude *= settings.positive("rope.scaling.yarn_attn_factor", 1 + 0.1 * std::log(std::max(factor, 1.0)));
  if (type != "longrope" && !weights.has("rope_factors_long.weight"))
    return {divided_by("rope_freqs.weight", weights.has("rope_freqs.weight")), magnitude};
  return {divided_by("rope_factors_short.weight", true), magnitude, divided_by("rope_factors_long.weight", true),
          settings.count("rope.scaling.original_context_length")};
}

RopeFrequencies RopeFrequencies::load_windowed(const Settings& settings, Weights& weights, const Dimensions& size) {
  return {frequencies_of(weights, read_pairs(settings, "rope.dimension_count_swa", size),
                         settings.positive("rope.freq_base_swa", 10000), [](int64_t) { return 1.0; })};
}

Rotation RopeFrequencies::at(const Batch& batch) const {
  const bool is_long = long_frequencies && batch.context > short_context;
  return rotation(batch.positions, is_long ? long_frequencies : frequencies, magnitude);
}

}  // namespace nybble
