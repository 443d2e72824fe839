#pragma once

#include "devices/cuda/attention/job.h"

namespace nybble::cuda::attention::decode {

/// Launches the kernel for decoding, unless the job does not suit it. `fresh_keys` and `fresh_values` count only if
/// `knows_caches`: see Foresight.
bool try_launch(const Context& context, const attention::Job& job, bool knows_caches, const Operand& fresh_keys,
                const Operand& fresh_values);

}  // namespace nybble::cuda::attention::decode
