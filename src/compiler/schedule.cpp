#include "compiler/schedule.h"

#include <algorithm>

#include "compiler/patterns.h"
#include "graph/ops/map.h"

namespace nybble {
namespace {

// Each pattern sweeps the whole graph before the next, so the earlier ones have first choice.
constexpr std::array<Pattern, 6> kFusions = {fuse_mixture, fuse_projections, fuse_epilogue,
                                             fuse_norm,    fuse_maps,        foresee_attention};

bool share_memory(const std::vector<Tensor>& some, const std::vector<Tensor>& others) {
  const auto owner = [](const Tensor& tensor) { return tensor.node().owner; };
  return std::ranges::find_first_of(some, others, overlap, owner, owner) != some.end();
}

bool are_same_elements(const Tensor& a, const Tensor& b) {
  return a.node().owner == b.node().owner && a.node().offset == b.node().offset && a.type() == b.type() &&
         a.shape().padded() == b.shape().padded() && a.strides() == b.strides();
}

/// Whether it matters which of two steps runs first.
bool conflict(const ScheduledStep& a, const ScheduledStep& b) {
  return share_memory(a.results, b.inputs) || share_memory(a.inputs, b.results) || share_memory(a.results, b.results);
}

/// A slot for each tensor of the graph, holding the step that runs there. A fused step takes its last member's slot.
class Slots {
 public:
  Slots(const Graph& graph, Backend& backend) : graph_(graph), backend_(backend), slots_(graph.tensors().size()) {
    for (size_t i = 0; i < slots_.size(); ++i) {
      const Tensor& tensor = graph.tensors()[i];
      const Operation& operation = tensor.node().operation;
      if (operation && tensor.shape().elements() > 0) slots_[i] = {{operation, {tensor}}, operation.inputs()};
    }
  }

  void apply(Pattern pattern) {
    const Offer offer = [this](const Fusion& fusion) { return take(fusion); };
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (is_open(i)) pattern(graph_, graph_.tensors()[i], offer);
    }
  }

  std::vector<ScheduledStep> finish() && {
    for (size_t i = 0; i < slots_.size(); ++i) {
      if (is_open(i)) slots_[i].kernel = lower_or_fail(slots_[i]);
    }
    std::erase_if(slots_, [](const ScheduledStep& step) { return !step.operation; });
    return std::move(slots_);
  }

 private:
  bool is_open(size_t slot) const { return slots_[slot].operation && !slots_[slot].kernel.launch; }

  bool take(const Fusion& fusion) {
    std::vector<size_t> members;
    members.reserve(fusion.members.size());
    for (const Tensor& member : fusion.members) members.push_back(graph_.position(member));
    std::ranges::sort(members);
    if (!std::ranges::all_of(members, [&](size_t slot) { return is_open(slot); })) return false;
    if (std::ranges::adjacent_find(members) != members.end() || !can_wait_for_last(members)) return false;
    ScheduledStep step{fusion.step, fusion.step.operation.inputs()};
    if (depends_on_itself(step, fusion.members)) return false;
    std::optional<Kernel> kernel = backend_.lower(step);
    if (!kernel) return false;
    step.kernel = std::move(*kernel);
    for (const size_t slot : members) slots_[slot] = {};
    slots_[members.back()] = std::move(step);
    return true;
  }

  /// Whether every member can move down to the last one's slot, past the steps between.
  bool can_wait_for_last(const std::vector<size_t>& members) const {
    for (size_t between = members.front(); between < members.back(); ++between) {
      if (!slots_[between].operation || std::ranges::binary_search(members, between)) continue;
      const auto blocked = [&](size_t member) { return member < between && conflict(slots_[member], slots_[between]); };
      if (std::ranges::any_of(members, blocked)) return false;
    }
    return true;
  }

  /// A kernel's parts run in no order, so it cannot read what its members write, nor write one place twice.
  static bool depends_on_itself(const ScheduledStep& step, const std::vector<Tensor>& members) {
    std::vector<const Node*> owners;
    owners.reserve(step.results.size());
    for (const Tensor& result : step.results) owners.push_back(result.node().owner);
    std::ranges::sort(owners);
    std::vector<Tensor> inputs = step.inputs;
    // Each element of a Map is read before it is written, and by the same thread.
    if (step.operation.as<Map>() != nullptr)
      std::erase_if(inputs, [&](const Tensor& input) { return are_same_elements(input, step.results[0]); });
    return share_memory(inputs, members) || std::ranges::adjacent_find(owners) != owners.end();
  }

  Kernel lower_or_fail(const ScheduledStep& step) const {
    if (std::optional<Kernel> kernel = backend_.lower(step)) return std::move(*kernel);
    std::string inputs;
    for (const Tensor& input : step.inputs) inputs.append(inputs.empty() ? "" : ", ").append(to_string(input));
    throw Unsupported(fmt::format("the device {} cannot run {}({}) -> {}", backend_.info().name, step.operation.name(),
                                  inputs, step.results[0]));
  }

  const Graph& graph_;
  Backend& backend_;
  std::vector<ScheduledStep> slots_;
};

}  // namespace

std::vector<ScheduledStep> schedule(const Graph& graph, Backend& backend, bool fuse) {
  Slots slots(graph, backend);
  if (fuse) {
    for (const Pattern pattern : kFusions) slots.apply(pattern);
  }
  slots.apply(lone_projection);
  return std::move(slots).finish();
}

}  // namespace nybble
