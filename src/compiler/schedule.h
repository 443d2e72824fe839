#pragma once

#include "backend/backend.h"
#include "compiler/graph.h"

namespace nybble {

struct ScheduledStep : Step {
  std::vector<Tensor> inputs;
  Kernel kernel;
};

/// The graph's operations as the device's kernels, in an order that keeps their meaning. Throws if one is unsupported.
std::vector<ScheduledStep> schedule(const Graph& graph, Backend& backend, bool fuse);

}  // namespace nybble
