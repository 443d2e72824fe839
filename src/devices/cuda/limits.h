#pragma once

#include "devices/cuda/context.h"

namespace nybble::cuda {

/// The speeds of NVIDIA's own copy, sum and matrix products, on memory from `backend`.
Limits measure_limits(Context& context, Backend& backend);

}  // namespace nybble::cuda
