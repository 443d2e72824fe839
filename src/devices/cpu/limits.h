#pragma once

#include "backend/backend.h"
#include "devices/cpu/machine.h"

namespace nybble::cpu {

/// Bytes a second that the machine's threads read from `memory`, which should be far larger than the caches.
double measure_read_rate(Machine& machine, std::span<std::byte> memory);

/// Operations a second for each Arithmetic, with the best instructions that the machine's kernels could use.
std::array<double, 3> measure_arithmetic(Machine& machine);

}  // namespace nybble::cpu
