#pragma once

#include <cstdint>
#include <optional>

namespace nybble {

/// How the next token is chosen. The steps apply in the order of the fields.
struct SamplingOptions {
  float repeat_penalty = 1;  ///< Above 1 makes recent tokens less likely; 1 is off.
  int repeat_window = 64;    ///< How many tokens count as recent; -1 is all of them.
  int top_k = 40;            ///< Keeps this many of the likeliest tokens; 0 keeps all.
  float top_p = 0.95F;       ///< Keeps the fewest tokens that have this share of the probability; 1 keeps all.
  float min_p = 0.05F;       ///< Drops tokens below this fraction of the best one's probability; 0 keeps all.
  float temperature = 0.8F;  ///< 0 always takes the likeliest token.
  /// The same seed and logits give the same tokens on every platform. Without one, each run differs.
  std::optional<uint64_t> seed;
};

}  // namespace nybble
