// The arena of a guarded plan, which shows up a kernel that reads or writes what is not its own.
#pragma once

#include "compiler/arena.h"

namespace nybble {

/// As `assign_memory`, but no two values share memory and each has a guard on both sides.
Arena assign_guarded_memory(const std::vector<ScheduledStep>& steps, const std::vector<Tensor>& inputs,
                            const std::vector<Tensor>& results);

/// Fills the arena, and the host's copy of its inputs, with bytes that make every float a NaN.
void poison(Backend& backend, const Arena& arena, std::byte* start, std::byte* staging);

/// Waits for the run, and throws if it has changed a guard.
void verify_guards(Backend& backend, const Arena& arena);

}  // namespace nybble
