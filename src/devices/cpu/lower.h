#pragma once

#include "backend/backend.h"
#include "devices/cpu/machine.h"

namespace nybble::cpu {

/// The kernel for a step whose operation is `op`. Each operation's file specializes this, and cpu.cpp lists them.
template <class Op>
Kernel lower(Machine& machine, const Op& op, const Step& step);

}  // namespace nybble::cpu
