#pragma once

#include <memory>

#include "engine/checkpoint/checkpoint.h"
#include "files/importance_file.h"
#include "formats/mix.h"

namespace nybble {

/// Sets the keys that tell readers which mix a file holds.
void record_mix(const formats::Mix& mix, GgufMetadata& metadata);

/// The same model, of any architecture, with its matrices converted as they are read. `log` hears what may surprise:
/// substituted formats, matrices that were quantized already, and matrices that have no importance.
Checkpoint quantized(Checkpoint checkpoint, const formats::Mix& mix,
                     const std::shared_ptr<const ImportanceFile>& importance = {}, const Log& log = {});

}  // namespace nybble
