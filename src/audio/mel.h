#pragma once

#include "audio/audio_source.h"
#include "nybble/plan.h"

namespace nybble {

inline constexpr int64_t kWindowSamples = 30 * kSampleRate;
inline constexpr int64_t kMelFrames = 3000;

/// Whisper's log-mel spectrogram. It is two matrix products, which need all of F32's range: give it the CPU.
class MelSpectrogram {
 public:
  MelSpectrogram(const Device& device, int64_t bands);

  /// [kMelFrames, bands] for up to kWindowSamples, which are followed by silence.
  std::vector<float> operator()(std::span<const float> samples);

 private:
  Tensor samples_;
  Tensor logarithms_;
  Plan plan_;
};

}  // namespace nybble
