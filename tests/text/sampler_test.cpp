#include "text/sampler.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <set>

#include "text/failure.h"

namespace nybble {
namespace {

using Tokens = std::vector<Token>;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

/// Multiples of 1/8, so that there are ties.
std::vector<float> random_logits(size_t size, uint32_t seed) {
  std::mt19937 random(seed);
  std::vector<float> logits(size);
  for (float& logit : logits) logit = static_cast<float>(random() % 12 * (random() % 12)) / 8 - 4;
  return logits;
}

/// The definition, with a full sort.
std::vector<double> probabilities(std::vector<float> logits, const SamplingOptions& options, const Tokens& history) {
  for (const Token token :
       std::set(history.end() - std::min<int>(options.repeat_window, history.size()), history.end()))
    logits[token] = logits[token] > 0 ? logits[token] / options.repeat_penalty : logits[token] * options.repeat_penalty;
  Tokens order(logits.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](Token left, Token right) { return logits[left] > logits[right]; });
  if (options.top_k > 0) order.resize(std::min<size_t>(options.top_k, order.size()));
  const auto odds = [&](Token token) { return std::exp(double{logits[token]} - logits[order[0]]); };
  double total = 0;
  for (const Token token : order) total += odds(token);
  std::vector<double> result(logits.size());
  double share = 0;
  for (const Token token : order) {
    if (token != order[0] && (share >= options.top_p || odds(token) < options.min_p)) break;
    share += odds(token) / total;
    result[token] = std::pow(odds(token), 1.0 / options.temperature);
  }
  const double sum = std::accumulate(result.begin(), result.end(), 0.0);
  for (double& probability : result) probability /= sum;
  return result;
}

TEST(Sampler, DrawsFromTheDefinedDistribution) {
  constexpr int kDraws = 10000;
  const std::vector<float> logits = random_logits(333, 1);
  Tokens history(logits.size());
  std::iota(history.begin(), history.end(), 0);
  for (SamplingOptions options : std::vector<SamplingOptions>{
           {},
           {.top_k = 0, .top_p = 1, .min_p = 0, .temperature = 3},
           {.top_k = 7, .top_p = 1, .min_p = 0, .temperature = 5},
           {.top_k = 0, .top_p = 0.7F, .min_p = 0, .temperature = 2},
           {.top_k = 1000, .top_p = 1, .min_p = 0.01F, .temperature = 4},
           {.top_p = 0},
           {.repeat_penalty = 1.5F, .repeat_window = 200, .top_k = 12, .top_p = 1, .min_p = 0, .temperature = 3},
           {.repeat_penalty = 0.5F, .repeat_window = 100, .top_k = 12, .top_p = 1, .min_p = 0, .temperature = 9}}) {
    options.seed = 5;
    Sampler sampler(options);
    std::vector<int> counts(logits.size());
    for (int draw = 0; draw < kDraws; ++draw) ++counts.at(sampler.sample(logits, history));
    const std::vector<double> expected = probabilities(logits, options, history);
    for (size_t token = 0; token < logits.size(); ++token) {
      const double mean = kDraws * expected[token];
      ASSERT_NEAR(counts[token], mean, mean == 0 ? 0 : 5 * std::sqrt(mean) + 2) << token << " top-k " << options.top_k;
    }
  }
}

TEST(Sampler, GreedyTakesTheFirstOfTheBest) {
  Sampler sampler({.temperature = 0});
  EXPECT_TRUE(sampler.is_argmax());
  for (const size_t size : {1, 2, 63, 64, 65, 128, 1000, 50257}) {
    std::vector<float> logits = random_logits(size, size);
    EXPECT_EQ(sampler.sample(logits), std::ranges::max_element(logits) - logits.begin());
    std::iota(logits.begin(), logits.end(), -100.0F);
    EXPECT_EQ(sampler.sample(logits), size - 1);
  }
}

TEST(Sampler, PenalizesEachTokenInTheWindowOnce) {
  const auto greedy = [](int window, const std::vector<float>& logits, const Tokens& history) {
    return Sampler({.repeat_penalty = 2, .repeat_window = window, .temperature = 0}).sample(logits, history);
  };
  EXPECT_EQ(greedy(2, {4, 3, 0}, {0, 2}), 1);
  EXPECT_EQ(greedy(1, {4, 3, 0}, {0, 2}), 0);
  EXPECT_EQ(greedy(0, {4, 3, 0}, {0}), 0);
  EXPECT_EQ(greedy(-1, {4, 3, 0}, {0, 2, 2, 2}), 1);
  EXPECT_EQ(greedy(9, {8, 3, 0}, {0, 0, 0}), 0);
  EXPECT_EQ(greedy(9, {-2, -3}, {0}), 1);
  EXPECT_TRUE(fails_with("outside the vocabulary", [&] { greedy(9, {1, 2}, {2}); }));
}

// With equal logits, the choice is the top bits of the generator that the C++ standard defines.
TEST(Sampler, FollowsTheSeed) {
  Sampler sampler({.top_k = 0, .top_p = 1, .seed = 42});
  std::mt19937_64 random(42);
  const std::vector<float> logits(256, 1.5F);
  for (int draw = 0; draw < 100; ++draw) EXPECT_EQ(sampler.sample(logits), random() >> 56);
}

TEST(Sampler, DiffersWithoutASeed) {
  const auto draws = [logits = std::vector<float>(40)] {
    Sampler sampler({});
    Tokens tokens(30);
    for (Token& token : tokens) token = sampler.sample(logits);
    return tokens;
  };
  EXPECT_NE(draws(), draws());
}

TEST(Sampler, HandlesExtremes) {
  const std::vector<float> logits{-3e38F, -kInfinity, 3e38F, 0};
  for (const float temperature : {1e-40F, 1.0F, 1e30F})
    EXPECT_EQ(Sampler({.repeat_penalty = 1e-9F, .temperature = temperature}).sample(logits, Tokens{0, 1, 2}), 2);
  EXPECT_TRUE(fails_with("every logit", [] { Sampler({}).sample(std::vector<float>(100, -kInfinity)); }));
}

TEST(Sampler, RefusesNanAnywhere) {
  for (const float bad : {kNan, kInfinity})
    for (const float temperature : {0.0F, 1.0F})
      for (const Token token : {0, 700, 999}) {
        std::vector<float> logits = random_logits(1000, 2);
        logits[token] = bad;
        Sampler sampler({.repeat_penalty = 1.1F, .temperature = temperature});
        EXPECT_TRUE(fails_with("token " + std::to_string(token), [&] { sampler.sample(logits, Tokens{700}); }));
      }
}

TEST(Sampler, RefusesBadOptions) {
  for (const auto& [name, options] :
       std::vector<std::pair<std::string_view, SamplingOptions>>{{"temperature", {.temperature = -1}},
                                                                 {"temperature", {.temperature = kNan}},
                                                                 {"top-k", {.top_k = -1}},
                                                                 {"top-p", {.top_p = 1.5F}},
                                                                 {"min-p", {.min_p = kNan}},
                                                                 {"penalty", {.repeat_penalty = 0}},
                                                                 {"window", {.repeat_window = -2}}})
    EXPECT_TRUE(fails_with(name, [copy = options] { Sampler{copy}; }));
}

}  // namespace
}  // namespace nybble
