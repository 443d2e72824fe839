#pragma once

#include "engine/checkpoint/checkpoint.h"

namespace nybble {

/// A model with a real one's shapes and random, well-scaled weights, a vocabulary and a chat template.
/// `name` is SHAPE:MIX, as "llama-8b:Q4_K_M", or SHAPE:MIX:CHANGES, as "llama-70b:Q8_0:layers=4,head_size=64".
/// The same name always gives the same weights.
Checkpoint synthetic_checkpoint(const std::string& name);

}  // namespace nybble
