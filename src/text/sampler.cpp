// To give the same tokens everywhere, this file uses only IEEE arithmetic in a fixed order (it is compiled without
// fused multiply-adds), its own exponential, and a generator whose output the C++ standard fixes.
#include "text/sampler.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.h"
#include "base/vectorized.h"

namespace nybble {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

// Ranking the blocks and reading the best ones again take about equally long at this size.
constexpr size_t kBlock = 128;
// A GPU leaves its logits in no cache, and the processor's own prefetching stops at each page.
constexpr size_t kAhead = 1024;

/// e^x for x <= 0, with a relative error under 1e-8.
double exponential(double x) {
  if (x < -700) return 0;
  const auto twos = static_cast<int64_t>((x * std::numbers::log2e) - 0.5);
  const double rest = x - (static_cast<double>(twos) * std::numbers::ln2);
  constexpr std::array kTaylor{1 / 5040., 1 / 720., 1 / 120., 1 / 24., 1 / 6., 1 / 2., 1., 1.};
  double sum = 0;
  for (const double coefficient : kTaylor) sum = (sum * rest) + coefficient;
  constexpr int kBias = std::numeric_limits<double>::max_exponent - 1;
  constexpr int kMantissaBits = std::numeric_limits<double>::digits - 1;
  return sum * std::bit_cast<double>(static_cast<uint64_t>(twos + kBias) << kMantissaBits);
}

/// A token's probability as a fraction of the best one's.
double weight(float logit, float best, double temperature = 1) {
  return exponential((double{logit} - best) / temperature);
}

/// Floats, or their bits, in the order of integers, with NaN above all others.
int32_t ordered(auto logit) {
  const auto bits = std::bit_cast<int32_t>(logit);
  const int32_t magnitude = bits & std::numeric_limits<int32_t>::max();
  return bits >= 0 || magnitude > std::bit_cast<int32_t>(kInfinity) ? magnitude : -magnitude;
}

std::span<const float> block_at(std::span<const float> logits, size_t start) {
  const std::span<const float> rest = logits.subspan(std::min(start, logits.size()));
  return rest.first(std::min(kBlock, rest.size()));
}

/// Only integers have extremes that compile to vector code. One of these three is the greatest logit, or a NaN.
int32_t peak_of(std::span<const float> logits) {
  int32_t positive = std::numeric_limits<int32_t>::min();
  uint32_t nearest = std::numeric_limits<uint32_t>::max();
  uint32_t farthest = 0;
  for (const float logit : logits) {
    positive = std::max(positive, std::bit_cast<int32_t>(logit));
    nearest = std::min(nearest, std::bit_cast<uint32_t>(logit));
    farthest = std::max(farthest, std::bit_cast<uint32_t>(logit));
  }
  return std::max({ordered(positive), ordered(nearest), ordered(farthest)});
}

void find_peaks(std::span<const float> logits, std::vector<int32_t>& peaks) {
  constexpr size_t kLine = 64 / sizeof(float);
  peaks.resize((logits.size() + kBlock - 1) / kBlock);
  vectorized([&] {
    for (size_t block = 0; block < peaks.size(); ++block) {
      const std::span<const float> ahead = block_at(logits, block * kBlock + kAhead);
      for (size_t at = 0; at < ahead.size(); at += kLine) __builtin_prefetch(&ahead[at]);
      peaks[block] = peak_of(block_at(logits, block * kBlock));
    }
  });
}

uint64_t random_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

void validate(const SamplingOptions& options) {
  require(options.temperature >= 0 && options.temperature < kInfinity, "temperature must be 0 or more, not {}",
          options.temperature);
  require(options.top_k >= 0, "top-k must be 0 (off) or more, not {}", options.top_k);
  require(options.top_p >= 0 && options.top_p <= 1, "top-p must be from 0 to 1, not {}", options.top_p);
  require(options.min_p >= 0 && options.min_p <= 1, "min-p must be from 0 to 1, not {}", options.min_p);
  require(options.repeat_penalty > 0 && options.repeat_penalty < kInfinity,
          "the repeat penalty must be above 0 (1 is off), not {}", options.repeat_penalty);
  require(options.repeat_window >= -1, "the repeat window must be -1 (all tokens) or more, not {}",
          options.repeat_window);
}

Sampler::Sampler(const SamplingOptions& options)
    : options_(options), random_(options.seed ? *options.seed : random_seed()) {
  validate(options);
}

Token Sampler::sample(std::span<const float> logits, std::span<const Token> history) {
  const size_t top_k = options_.temperature == 0 ? 1 : options_.top_k;
  const size_t count = top_k == 0 ? logits.size() : top_k;
  find_recent(history, logits.size());
  collect(logits, count);
  add_recent(logits);
  require(!candidates_.empty(), "no token can be chosen: every logit is -infinity");
  if (candidates_.size() > count) keep_best(count);
  if (count < logits.size()) std::sort(candidates_.begin(), candidates_.end());
  if (count == 1) return candidates_.front().token;
  const float best = std::min_element(candidates_.begin(), candidates_.end())->logit;
  keep_likely(best);
  return draw(best);
}

void Sampler::find_recent(std::span<const Token> history, size_t vocabulary_size) {
  if (options_.repeat_penalty == 1) return;
  if (options_.repeat_window >= 0) history = history.last(std::min<size_t>(options_.repeat_window, history.size()));
  for (const Token token : history) {
    require(static_cast<size_t>(token) < vocabulary_size, "token {} is outside the vocabulary of {}", token,
            vocabulary_size);
  }
  recent_.assign(history.begin(), history.end());
  std::ranges::sort(recent_);
  recent_.erase(std::unique(recent_.begin(), recent_.end()), recent_.end());
}

// If enough blocks have a token that passes a bar, the `count` best of the tokens that are not recent pass it too.
void Sampler::collect(std::span<const float> logits, size_t count) {
  find_peaks(logits, peaks_);
  int32_t bar = ordered(std::numeric_limits<float>::lowest());
  if (const size_t needed = count + recent_.size(); needed <= peaks_.size()) {
    ranked_peaks_ = peaks_;
    std::ranges::nth_element(ranked_peaks_, ranked_peaks_.begin() + static_cast<ptrdiff_t>(needed - 1), std::greater());
    bar = std::max(bar, ranked_peaks_[needed - 1]);
  }
  const float least = std::copysign(std::bit_cast<float>(std::abs(bar)), static_cast<float>(bar));
  candidates_.clear();
  for (size_t block = 0; block < peaks_.size(); ++block) {
    if (peaks_[block] < bar) continue;
    for (const float& logit : block_at(logits, block * kBlock)) {
      if (logit < least) continue;
      const auto token = static_cast<Token>(&logit - logits.data());
      if (!(logit < kInfinity)) fail("the model gave token {} the logit {}; its weights may be damaged", token, logit);
      if (!std::ranges::binary_search(recent_, token)) candidates_.push_back({.logit = logit, .token = token});
    }
  }
}

void Sampler::add_recent(std::span<const float> logits) {
  constexpr float kLargest = std::numeric_limits<float>::max();
  for (const Token token : recent_) {
    const float logit = logits[token];
    if (logit == -kInfinity) continue;
    const float penalized = logit > 0 ? logit / options_.repeat_penalty : logit * options_.repeat_penalty;
    candidates_.push_back({.logit = std::clamp(penalized, -kLargest, kLargest), .token = token});
  }
}

void Sampler::keep_best(size_t count) {
  std::nth_element(candidates_.begin(), candidates_.begin() + static_cast<ptrdiff_t>(count - 1), candidates_.end());
  candidates_.resize(count);
}

// Top-p and min-p each keep a run of the best tokens, so the cheap cuts can come before the sort.
void Sampler::keep_likely(float best) {
  double total = 0;
  if (options_.top_p < 1)
    for (const Candidate& candidate : candidates_) total += weight(candidate.logit, best);
  // Tokens lighter than this cannot together make up the share that top-p drops.
  const double negligible = (1.0 - options_.top_p) * total / static_cast<double>(candidates_.size());
  const double least = std::max<double>(negligible, options_.min_p);
  if (least > 0) std::erase_if(candidates_, [&](Candidate candidate) { return weight(candidate.logit, best) < least; });
  if (options_.top_p == 1) return;

  std::sort(candidates_.begin(), candidates_.end());
  size_t kept = 1;
  for (double sum = 1; kept < candidates_.size() && sum < options_.top_p * total; ++kept)
    sum += weight(candidates_[kept].logit, best);
  candidates_.resize(kept);
}

Token Sampler::draw(float best) {
  double total = 0;
  for (const Candidate& candidate : candidates_) total += weight(candidate.logit, best, options_.temperature);
  const double target = total * (static_cast<double>(random_() >> 11) * 0x1p-53);
  double sum = 0;
  for (const Candidate& candidate : candidates_) {
    sum += weight(candidate.logit, best, options_.temperature);
    if (sum > target) return candidate.token;
  }
  return candidates_.back().token;
}

}  // namespace nybble
