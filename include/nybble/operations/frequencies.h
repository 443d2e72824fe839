// The variants of rotary position embedding. Each is a choice of frequencies, which are worked out on the host, once,
// and given to `rotation` with `Device::array`. Divide that tensor by a model's frequency factors if it has any.
#pragma once

#include <cstdint>
#include <vector>

namespace nybble {

/// YaRN: pairs that turn often within the original context keep their frequency, and slow ones are scaled.
struct Yarn {
  float strength = 0;  ///< 0 turns it off, and 1 is the paper's.
  int64_t original_context = 0;
  float fast_turns = 32;
  float slow_turns = 1;
  bool whole_pairs = true;  ///< Whether the blend starts and ends at a whole pair.
};

/// How pairs are shared among the sections of a position, such as time, height and width.
enum class Sectioning : uint8_t {
  kConsecutive,  ///< Each section has a run of pairs, as in Qwen2-VL.
  kInterleaved,  ///< Of four sections, the first three take turns and the last has what is left, as in Qwen3-VL.
  kRestarting,   ///< Consecutive, and each run starts again at the highest frequency, as in vision encoders.
};

struct FrequencyOptions {
  float base = 10000;
  float scale = 1;  ///< Multiplies the positions: one over the factor by which the context is stretched.
  Yarn yarn;
  std::vector<int> sections;  ///< How many pairs each has. If they are fewer than all, the pattern repeats.
  Sectioning sectioning = Sectioning::kConsecutive;
};

struct Frequencies {
  std::vector<float> values;  ///< [pairs], or [sections, pairs] with zeros where a pair belongs to another section.
  float magnitude = 1;
};

/// Pair i has the frequency base^(-i / pairs), or base^(-2i / pairs) where sections restart, before scaling.
Frequencies rope_frequencies(int64_t pairs, const FrequencyOptions& options = {});

}  // namespace nybble
