#include "engine/step_plans.h"

#include <algorithm>

namespace nybble {
namespace {

/// A plan keeps only the inputs that its model uses.
Batch batch_inputs(const StepShape& shape, const Architecture& architecture) {
  const auto integers = [](const Shape& sizes, const char* name) { return input(sizes, Type::I32, name); };
  const Tensor positions = integers({shape.tokens}, "positions");
  const Tensor sequences = integers({shape.tokens}, "sequences");
  const auto placement = [&](const char* slots, const char* pages) -> Placement {
    return {integers({shape.tokens}, slots),
            {integers({shape.sequences, shape.table_width}, pages), sequences, kPageSize}};
  };
  const bool is_causal = architecture.pooling() == Pooling::kNotAnEncoder;
  const bool gathers = shape.logit_rows > 0 && shape.logit_rows < shape.tokens;
  return {.tokens = integers({shape.tokens}, "tokens"),
          .positions = positions,
          .last_seen = is_causal ? positions : integers({shape.tokens}, "last seen"),
          .wanted = gathers ? integers({shape.logit_rows}, "wanted") : Tensor(),
          .whole = placement("slots", "pages"),
          .windowed = placement("window slots", "window pages"),
          .old_states = integers({shape.sequences}, "old states"),
          .new_states = integers({shape.sequences}, "new states"),
          .runs = shape.runs,
          .context = shape.context};
}

}  // namespace

void StepData::clear() {
  for (std::vector<int32_t>* list : {&tokens, &positions, &last_seen, &sequences, &wanted, &whole.slots, &whole.pages,
                                     &windowed.slots, &windowed.pages, &old_states, &new_states}) {
    list->clear();
  }
}

StepPlan::StepPlan(const Device& device, const Architecture& architecture, std::vector<LayerCache> cache,
                   const StepShape& shape, const std::shared_ptr<Workspace>& workspace)
    : shape_(shape),
      batch_(batch_inputs(shape, architecture)),
      plan_(compile(device, build(architecture, cache), {.workspace = workspace})) {}

std::vector<Tensor> StepPlan::build(const Architecture& architecture, std::span<LayerCache> cache) {
  const Tensor logits = architecture.logits(batch_, cache);
  std::vector<Tensor> outputs;
  // Without logits, the compiler drops everything after the last layer's keys and values.
  if (shape_.logit_rows == 0 && cache.back().keys) outputs = {cache.back().keys, cache.back().values};
  // Nothing in a step reads the states that it leaves.
  for (const LayerCache& layer : cache) {
    if (layer.state) outputs.insert(outputs.end(), {layer.recent, layer.state});
  }
  if (shape_.logit_rows > 0) outputs.push_back(logits_ = logits);
  return outputs;
}

std::span<const float> StepPlan::run(const StepData& data) {
  plan_.run({{batch_.tokens, data.tokens},
             {batch_.positions, data.positions},
             {batch_.last_seen.is(batch_.positions) ? Tensor() : batch_.last_seen, data.last_seen},
             {batch_.wanted, data.wanted},
             {batch_.whole.paging.sequences, data.sequences},
             {batch_.whole.slots, data.whole.slots},
             {batch_.whole.paging.pages, data.whole.pages},
             {batch_.windowed.slots, data.windowed.slots},
             {batch_.windowed.paging.pages, data.windowed.pages},
             {batch_.old_states, data.old_states},
             {batch_.new_states, data.new_states}});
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
