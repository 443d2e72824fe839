#pragma once

#include "cli/model_flags.h"

namespace nybble::cli {

/// Times Whisper's encoder on one window, and its decoder for each number of windows at once.
void bench_speech(const Checkpoint& checkpoint, const ModelFlags& flags, std::span<const int> batches, int runs,
                  bool json);

}  // namespace nybble::cli
