#pragma once

#include "devices/cuda/context.h"

namespace nybble::cuda {

/// Converts any float or block tensor to a float type. The two have one shape, and any strides.
void decode_rows(const Context& context, const Operand& from, const Operand& to);

}  // namespace nybble::cuda
