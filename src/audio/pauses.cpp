#include "audio/pauses.h"

#include <algorithm>
#include <limits>
#include <numeric>

#include "audio/mel.h"

namespace nybble {
namespace {

constexpr int64_t kTick = kSampleRate / 20;
// 80 dB below full scale, and a little above the dither of 16 bits.
constexpr float kSilentEnergy = 1e-8F;
// Syllables stand out by more than this factor, even in noise that is as loud as they are.
constexpr float kSteadyRatio = 2;
// The silence that stays before and after speech.
constexpr int64_t kMarginTicks = 6;
// A pause is judged over a span that is longer than the gap inside any word.
constexpr int64_t kPauseTicks = 6;
// Whisper leaves a sentence unfinished if it runs to the very end of the window, so cuts come a little before.
constexpr int64_t kEarliestCut = 20 * kSampleRate / kTick;
constexpr int64_t kLatestCut = 29 * kSampleRate / kTick;

/// The energy of each tick, from the differences between samples, which leave out rumble and any offset.
std::vector<float> tick_energies(std::span<const float> samples) {
  std::vector<float> energies((samples.size() + kTick - 1) / kTick);
  for (size_t i = 1; i < samples.size(); ++i) {
    const float change = samples[i] - samples[i - 1];
    energies[i / kTick] += change * change / kTick;
  }
  if (const size_t last = samples.size() % kTick; last > 0) energies.back() *= static_cast<float>(kTick) / last;
  return energies;
}

bool is_audible(float energy) { return energy > kSilentEnergy; }

/// The middle of the quietest span. Of those that are about as quiet, the last makes for the fewest windows.
int64_t quietest_tick(std::span<const float> energies) {
  constexpr float kAboutAsQuiet = 1.5F;
  float least = std::numeric_limits<float>::infinity();
  int64_t cut = kLatestCut;
  for (int64_t tick = kEarliestCut; tick <= kLatestCut; ++tick) {
    const std::span<const float> around = energies.subspan(tick - kPauseTicks / 2, kPauseTicks);
    const float energy = std::accumulate(around.begin(), around.end(), kSilentEnergy);
    least = std::min(least, energy);
    if (energy <= least * kAboutAsQuiet) cut = tick;
  }
  return cut;
}

}  // namespace

bool is_speechless(std::span<const float> samples) {
  std::vector<float> energies = tick_energies(samples);
  if (std::ranges::none_of(energies, is_audible)) return true;
  std::ranges::sort(energies);
  return energies.back() < kSteadyRatio * energies[energies.size() / 10];
}

Clip PauseCutter::take(int64_t count) {
  Clip clip{position_, {pending_.begin(), pending_.begin() + count}};
  pending_.erase(pending_.begin(), pending_.begin() + count);
  position_ += count;
  return clip;
}

std::optional<Clip> PauseCutter::next() {
  while (true) {
    while (has_more_ && std::ssize(pending_) <= kWindowSamples) has_more_ = source_->read(pending_);
    if (pending_.empty()) return std::nullopt;
    const std::vector<float> energies = tick_energies(pending_);
    if (const int64_t silent = std::ranges::find_if(energies, is_audible) - energies.begin(); silent > kMarginTicks) {
      take((silent - kMarginTicks) * kTick);
      continue;
    }
    Clip clip = take(std::ssize(pending_) > kWindowSamples ? quietest_tick(energies) * kTick : std::ssize(pending_));
    if (is_speechless(clip.samples)) continue;
    size_t end = (clip.samples.size() + kTick - 1) / kTick;
    while (!is_audible(energies[end - 1])) --end;
    clip.samples.resize(std::min(clip.samples.size(), (end + kMarginTicks) * kTick));
    return clip;
  }
}

}  // namespace nybble
