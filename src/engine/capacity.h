// How large a step and a cache can be, given the memory that the weights leave.
#pragma once

#include "engine/step_plans.h"
#include "nybble/model.h"

namespace nybble {

// Products stop gaining speed at about these sizes, while the workspace keeps growing.
inline constexpr int kGpuStepTokens = 2048;
inline constexpr int kCpuStepTokens = 512;

struct Capacity {
  int step_tokens = 0;
  int logit_rows = 0;
  int context = 0;
  CacheSize cache;
  std::shared_ptr<Workspace> workspace;  ///< Already large enough for the largest step.
};

/// Throws if the options cannot suit this model. It is quick, so that it can come before the weights are read.
void check_options(const ModelOptions& options, const Dimensions& size);

/// Defaults shrink to fit, with a note. A size that was asked for is an error if it does not fit.
Capacity fit_capacity(const Device& device, const Architecture& architecture, const CacheLayout& layout,
                      const ModelOptions& options);

}  // namespace nybble
