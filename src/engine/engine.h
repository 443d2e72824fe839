#pragma once

#include <optional>

#include "engine/checkpoint/checkpoint.h"
#include "engine/model_text.h"
#include "engine/page_pool.h"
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
  const PagePool& pages() const { return pages_; }

  /// Throws, with both numbers, if a sequence of this length would not fit the context.
  void require_fits(size_t tokens) const;
  Logits step(std::span<const Extension> extensions);
  /// Gives back the pages that a sequence's tokens do not need.
  void trim(Sequence& sequence);

 private:
  void check(std::span<const Extension> extensions) const;
  int64_t reserve_pages(std::span<const Extension> extensions);
  StepShape lay_out(std::span<const Extension> extensions, int64_t table_width);

  Device device_;
  std::unique_ptr<Architecture> architecture_;
  ModelText text_;
  ModelInfo info_;
  MemoryUse memory_;
  PagePool pages_;
  std::optional<StepPlans> plans_;
  StepData data_;
};

}  // namespace nybble
