#pragma once

#include "engine/checkpoint/checkpoint.h"
#include "formats/mix.h"

namespace nybble {

/// What a mix needs to know of a checkpoint.
formats::ModelOutline outline_of(const Checkpoint& checkpoint);

/// Sets the keys that tell readers which mix a file holds.
void record_mix(const formats::Mix& mix, GgufMetadata& metadata);

/// The same model, with its matrices converted as they are read.
Checkpoint quantized(Checkpoint checkpoint, const formats::Mix& mix);

}  // namespace nybble
