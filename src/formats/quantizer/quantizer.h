#pragma once

#include <cstddef>

#include "formats/quantizer/effort.h"

namespace nybble::formats {

/// One format's quantizer.
struct Quantizer {
  float largest_weight;
  /// Writes `tiles` times kLanes blocks. `importance` is null, or as long as the weights, positive and about 1 at most.
  void (*run)(const float* weights, const float* importance, int tiles, const Effort& effort, std::byte* blocks);
};

Quantizer quantizer_for(Type type);

}  // namespace nybble::formats
