// How large a step and a cache can be, given the memory that the weights leave.
#pragma once

#include "engine/step_plans.h"
#include "nybble/model.h"

namespace nybble {

struct Capacity {
  int step_tokens = 0;
  int logit_rows = 0;
  int context = 0;
  int64_t pages = 0;
  std::shared_ptr<Workspace> workspace;  ///< Already large enough for the largest step.
};

/// Throws if the options cannot suit this model. It is quick, so that it can come before the weights are read.
void check_options(const ModelOptions& options, const Dimensions& size);

/// Defaults shrink to fit, with a note. A size that was asked for is an error if it does not fit.
Capacity fit_capacity(const Device& device, const Architecture& architecture, const ModelOptions& options);

std::vector<LayerCache> allocate_cache(const Device& device, const Dimensions& size, const CacheTypes& types,
                                       int64_t pages);

}  // namespace nybble
