#include "engine/step_plans.h"

#include <algorithm>

namespace nybble {
namespace {

Batch batch_inputs(const StepShape& shape) {
  const auto per_token = [&](const char* name) { return input({shape.tokens}, Type::I32, name); };
  const bool gathers = shape.logit_rows > 0 && shape.logit_rows < shape.tokens;
  return {
      .tokens = per_token("tokens"),
      .positions = per_token("positions"),
      .slots = per_token("slots"),
      .paging = {input({shape.sequences, shape.table_width}, Type::I32, "pages"), per_token("sequences"), kPageSize},
      .wanted = gathers ? input({shape.logit_rows}, Type::I32, "wanted") : Tensor()};
}

}  // namespace

void StepData::clear() {
  for (std::vector<int32_t>* list : {&tokens, &positions, &slots, &sequences, &pages, &wanted}) list->clear();
}

StepPlan::StepPlan(const Device& device, const Architecture& architecture, std::vector<LayerCache> cache,
                   const StepShape& shape, const std::shared_ptr<Workspace>& workspace)
    : shape_(shape),
      batch_(batch_inputs(shape)),
      plan_(compile(device, build(architecture, cache), {.workspace = workspace})) {}

std::vector<Tensor> StepPlan::build(const Architecture& architecture, std::span<LayerCache> cache) {
  const Tensor logits = architecture.logits(batch_, cache);
  // Without logits, the compiler drops everything after the last layer's keys and values.
  if (shape_.logit_rows == 0) return {cache.back().keys, cache.back().values};
  logits_ = logits;
  return {logits};
}

std::span<const float> StepPlan::run(const StepData& data) {
  plan_.run({{batch_.tokens, data.tokens},
             {batch_.positions, data.positions},
             {batch_.slots, data.slots},
             {batch_.paging.sequences, data.sequences},
             {batch_.paging.pages, data.pages},
             {batch_.wanted, data.wanted}});
  if (logits_) return plan_.result(logits_);
  plan_.wait();
  return {};
}

StepPlans::StepPlans(Device device, const Architecture& architecture, std::vector<LayerCache> cache,
                     std::shared_ptr<Workspace> workspace)
    : device_(std::move(device)),
      architecture_(architecture),
      cache_(std::move(cache)),
      workspace_(std::move(workspace)) {}

StepPlan& StepPlans::get(const StepShape& shape) {
  if (const auto found = std::ranges::find(plans_, shape, &StepPlan::shape); found != plans_.end()) {
    plans_.splice(plans_.begin(), plans_, found);
  } else {
    if (plans_.size() == kCapacity) plans_.pop_back();
    plans_.emplace_front(device_, architecture_, cache_, shape, workspace_);
  }
  return plans_.front();
}

}  // namespace nybble
