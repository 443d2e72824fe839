#include "audio/mel.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "base/fail.h"
#include "nybble/operations.h"

namespace nybble {
namespace {

constexpr int64_t kFrameSamples = 400;
constexpr int64_t kHopSamples = kWindowSamples / kMelFrames;
constexpr int64_t kBins = kFrameSamples / 2 + 1;
constexpr float kLeastPower = 1e-10F;
constexpr float kDecades = 8;  // What is further below the loudest is raised to that.

/// [kBins, kFrameSamples]: each bin's cosine, shifted by `phase`, under a Hann window.
std::vector<float> fourier_basis(double phase) {
  const auto angle = [](int64_t step) { return 2 * std::numbers::pi * (step % kFrameSamples) / kFrameSamples; };
  std::vector<float> basis;
  for (int64_t bin = 0; bin < kBins; ++bin) {
    for (int64_t i = 0; i < kFrameSamples; ++i)
      basis.push_back((1 - std::cos(angle(i))) / 2 * std::cos(angle(bin * i) + phase));
  }
  return basis;
}

/// [bands, kBins]: triangles of equal area on Slaney's scale, which is linear up to 1 kHz and logarithmic above.
std::vector<float> mel_filters(int64_t bands) {
  constexpr double kKneeHertz = 1000;
  constexpr double kKneeMel = 15;
  const double growth = std::log(6.4) / 27;
  const double top = kKneeMel + std::log(kSampleRate / 2.0 / kKneeHertz) / growth;
  const auto corner = [&](int64_t index) {
    const double mel = top * index / (bands + 1);
    return kKneeHertz * (mel < kKneeMel ? mel / kKneeMel : std::exp((mel - kKneeMel) * growth));
  };
  std::vector<float> filters;
  for (int64_t band = 0; band < bands; ++band) {
    const double low = corner(band);
    const double peak = corner(band + 1);
    const double high = corner(band + 2);
    for (int64_t bin = 0; bin < kBins; ++bin) {
      const double hertz = static_cast<double>(bin) * kSampleRate / kFrameSamples;
      const double height = std::min((hertz - low) / (peak - low), (high - hertz) / (high - peak));
      filters.push_back(std::max(height, 0.0) * 2 / (high - low));
    }
  }
  return filters;
}

Tensor log_mel(const Device& device, const Tensor& samples, int64_t bands) {
  const Tensor padded = pad(samples, {{kFrameSamples / 2, kFrameSamples / 2}}, Edge::kReflect);
  const Tensor frames = copy(padded.as_strided({kMelFrames, kFrameSamples}, {0, 0, kHopSamples * 4, 4}));
  const auto power = [&](double phase) {
    return square(linear(frames, device.weight({kBins, kFrameSamples}, Type::F32, fourier_basis(phase))));
  };
  const Tensor filters = device.weight({bands, kBins}, Type::F32, mel_filters(bands));
  const Tensor mel = linear(power(0) + power(std::numbers::pi / 2), filters);
  return log(clamp(mel, kLeastPower, std::numeric_limits<float>::max())) / std::numbers::ln10_v<float>;
}

}  // namespace

MelSpectrogram::MelSpectrogram(const Device& device, int64_t bands)
    : samples_(input({kWindowSamples})),
      logarithms_(log_mel(device, samples_, bands)),
      plan_(compile(device, {logarithms_})) {}

std::vector<float> MelSpectrogram::operator()(std::span<const float> samples) {
  require(std::ssize(samples) <= kWindowSamples, "{} samples are more than a window", samples.size());
  std::vector<float> window(kWindowSamples);
  std::ranges::copy(samples, window.begin());
  plan_.run({{samples_, window}});
  const std::span<const float> logarithms = plan_.result(logarithms_);
  const float least = std::ranges::max(logarithms) - kDecades;
  std::vector<float> mel(logarithms.size());
  std::ranges::transform(logarithms, mel.begin(), [&](float value) { return std::max(value, least) / 4 + 1; });
  return mel;
}

}  // namespace nybble
