// How far a result may be from the reference's. No case chooses this: it follows from the arithmetic in its graph.
#pragma once

#include <vector>

#include "backend/backend.h"

namespace nybble::check {

/// The coarsest arithmetic that a device may use for a computed tensor.
Arithmetic arithmetic_of(const Node& node);

/// For each output, the largest root-mean-square error as a share of its own root mean square. Zero means exact.
std::vector<double> tolerances(const std::vector<Tensor>& outputs, const DeviceInfo& device);

}  // namespace nybble::check
