#pragma once

#include "models/architecture.h"

namespace nybble {

/// A model's rotary embedding, with its linear, Llama 3 or YaRN scaling folded into the frequencies.
struct RopeFrequencies {
  Tensor frequencies;
  float magnitude;

  /// Throws, naming the key, for any other scaling.
  static RopeFrequencies load(const Settings& settings, Weights& weights, const Dimensions& size);
  Rotation at(const Tensor& positions) const { return rotation(positions, frequencies, magnitude); }
};

}  // namespace nybble
