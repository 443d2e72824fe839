#pragma once

#include "compiler/schedule.h"

namespace nybble {

/// Where a plan's values lie in its one block of memory. The inputs come first and then the results, so that each is
/// one copy to or from a GPU. Every other value takes memory only from the step that makes it to the last that needs
/// it.
struct Arena {
  struct Guard {
    int64_t begin;
    int64_t end;
    std::string after;  ///< What lies before it.
  };

  Memory memory;
  std::vector<Guard> guards;     ///< Only in a guarded plan.
  std::vector<int64_t> scratch;  ///< Each step's.
  int64_t inputs_end = 0;
  int64_t results_end = 0;
  int64_t bytes = 0;
};

Arena assign_memory(const std::vector<ScheduledStep>& steps, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& results);

/// For each step, the earlier steps that touch the same bytes in a way that orders them, less those that the others
/// imply.
std::vector<std::vector<size_t>> dependencies(const std::vector<ScheduledStep>& steps, const Arena& arena);

}  // namespace nybble
