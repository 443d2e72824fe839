#pragma once

#include "models/architecture.h"

namespace nybble {

/// A model's rotary embedding, with its linear, Llama 3, YaRN or LongRoPE scaling folded into the frequencies.
struct RopeFrequencies {
  Tensor frequencies;
  float magnitude = 1;
  Tensor long_frequencies;  ///< LongRoPE's, for a context that is longer than `short_context`.
  int64_t short_context = 0;

  /// Throws, naming the key, for any other scaling.
  static RopeFrequencies load(const Settings& settings, Weights& weights, const Dimensions& size);
  /// Gemma's windowed layers have a base of their own, and no scaling.
  static RopeFrequencies load_windowed(const Settings& settings, Weights& weights, const Dimensions& size);
  Rotation at(const Batch& batch) const;
};

}  // namespace nybble
