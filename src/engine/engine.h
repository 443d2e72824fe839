#pragma once

#include <optional>

#include "engine/cache_ledger.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/model_text.h"
#include "engine/step_plans.h"
#include "nybble/model.h"

namespace nybble {

/// What a Model refers to: the weights, the paged cache and the plans that step through it.
class Engine {
 public:
  Engine(const Checkpoint& checkpoint, const ModelOptions& options);

  const ModelInfo& info() const { return info_; }
  MemoryUse memory() const;
  ModelText& text() { return text_; }
  StepPlans& plans() { return *plans_; }
  CacheLedger& ledger() { return ledger_; }
  const CacheLayout& layout() const { return *layout_; }
  Pooling pooling() const { return architecture_->pooling(); }

  /// Throws, with both numbers, if a sequence of this length would not fit the context.
  void require_fits(size_t tokens) const;
  Logits step(std::span<const Extension> extensions);

 private:
  void check(std::span<const Extension> extensions) const;
  void catch_up(Sequence& sequence);
  std::span<const float> run(std::span<const Extension> extensions);
  void lay_out(std::span<const Extension> extensions);
  void add_sequence(const Extension& extension, const Growth& growth);

  Device device_;
  std::unique_ptr<Architecture> architecture_;
  ModelText text_;
  ModelInfo info_;
  MemoryUse memory_;
  std::optional<CacheLayout> layout_;
  CacheLedger ledger_;
  std::optional<StepPlans> plans_;
  // These describe the current step, and keep their memory for the next.
  std::vector<Growth> growths_;
  StepShape shape_;
  StepData data_;
};

}  // namespace nybble
