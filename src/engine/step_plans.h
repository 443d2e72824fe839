#pragma once

#include <list>
#include <memory>
#include <vector>

#include "engine/cache_layout.h"
#include "nybble/plan.h"

namespace nybble {

/// What a plan is compiled for. Everything else about a step is data.
struct StepShape {
  int64_t tokens = 0;
  int64_t sequences = 0;
  int64_t logit_rows = 0;
  int64_t table_width = 0;  ///< The most pages that a sequence has.
  int64_t context = 0;
  std::vector<Run> runs;  ///< Only for a model with states.

  bool operator==(const StepShape&) const = default;
};

/// The contents of a Batch.
struct StepData {
  struct Places {
    std::vector<int32_t> slots;
    std::vector<int32_t> pages;
  };

  std::vector<int32_t> tokens;
  std::vector<int32_t> positions;
  std::vector<int32_t> last_seen;
  std::vector<int32_t> sequences;
  std::vector<int32_t> wanted;
  Places whole;
  Places windowed;
  std::vector<int32_t> old_states;
  std::vector<int32_t> new_states;

  /// Keeps the memory, so that later steps allocate nothing.
  void clear();
};

/// A model's forward pass, compiled for one shape of step.
class StepPlan {
 public:
  StepPlan(const Device& device, const Architecture& architecture, std::vector<LayerCache> cache,
           const StepShape& shape, const std::shared_ptr<Workspace>& workspace);

  const StepShape& shape() const { return shape_; }
  const Plan& plan() const { return plan_; }
  /// Runs, waits, and gives the logits.
  std::span<const float> run(const StepData& data);

 private:
  std::vector<Tensor> build(const Architecture& architecture, std::span<LayerCache> cache);

  StepShape shape_;
  Batch batch_;
  Tensor logits_;
  Plan plan_;
};

/// The plans that were used last, all in one workspace.
class StepPlans {
 public:
  /// Decoding needs a plan for each number of sequences, and each length of prompt needs one more.
  static constexpr size_t kCapacity = 48;

  StepPlans(Device device, const Architecture& architecture, std::vector<LayerCache> cache,
            std::shared_ptr<Workspace> workspace);

  StepPlan& get(const StepShape& shape);
  size_t size() const { return plans_.size(); }

 private:
  Device device_;
  const Architecture& architecture_;
  std::vector<LayerCache> cache_;
  std::shared_ptr<Workspace> workspace_;
  std::list<StepPlan> plans_;  // The latest first.
};

}  // namespace nybble
