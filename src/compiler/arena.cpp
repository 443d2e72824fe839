#include "compiler/arena.h"

#include <algorithm>
#include <limits>

#include "base/arithmetic.h"

namespace nybble {
namespace {

int64_t padded(int64_t bytes) { return round_up(bytes, Memory::kAlignment); }

/// Hands out the tightest gap among the values that are still needed.
class Allocator {
 public:
  explicit Allocator(int64_t start) : start_(start), end_(start) {}

  int64_t take(int64_t bytes, size_t last_step) {
    bytes = padded(bytes);
    auto best = live_.end();
    int64_t best_gap = std::numeric_limits<int64_t>::max();
    for (auto next = live_.begin(); next != live_.end(); ++next) {
      const int64_t gap = next->begin - end_before(next);
      if (gap >= bytes && gap < best_gap) std::tie(best, best_gap) = std::pair(next, gap);
    }
    const int64_t begin = end_before(best);
    live_.insert(best, {begin, begin + bytes, last_step});
    end_ = std::max(end_, begin + bytes);
    return begin;
  }

  void finish_step(size_t step) {
    std::erase_if(live_, [&](const Live& value) { return value.last_step <= step; });
  }

  int64_t end() const { return end_; }

 private:
  struct Live {
    int64_t begin;
    int64_t end;
    size_t last_step;
  };

  int64_t end_before(std::vector<Live>::const_iterator next) const {
    return next == live_.begin() ? start_ : std::prev(next)->end;
  }

  int64_t start_;
  int64_t end_;
  std::vector<Live> live_;  // By address.
};

struct Access {
  const Node* stored;  ///< Null in the arena.
  int64_t begin;
  int64_t end;
  bool writes;

  bool orders(const Access& other) const {
    return (writes || other.writes) && stored == other.stored && begin < other.end && other.begin < end;
  }
};

Access access(const Tensor& tensor, const Arena& arena, bool writes) {
  const Node& node = tensor.node();
  const bool is_stored = node.owner->is_stored();
  const int64_t begin = node.offset + (is_stored ? 0 : arena.memory.offsets.at(node.owner));
  return {is_stored ? node.owner : nullptr, begin, begin + node.extent(), writes};
}

}  // namespace

Arena assign_memory(const std::vector<ScheduledStep>& steps, const std::vector<Tensor>& inputs,
                    const std::vector<Tensor>& results) {
  Arena arena;
  auto& offsets = arena.memory.offsets;
  const auto place_in_turn = [&](const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) {
      const Node* owner = tensor.node().owner;
      if (offsets.try_emplace(owner, arena.bytes).second) arena.bytes += padded(owner->bytes());
    }
    return arena.bytes;
  };
  arena.inputs_end = place_in_turn(inputs);
  arena.results_end = place_in_turn(results);

  std::unordered_map<const Node*, size_t> last_step;
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Tensor& tensor : steps[i].inputs) last_step[tensor.node().owner] = i;
    for (const Tensor& tensor : steps[i].results) last_step[tensor.node().owner] = i;
  }

  Allocator allocator(arena.bytes);
  const auto place = [&](const Tensor& tensor) {
    const Node* owner = tensor.node().owner;
    if (!owner->is_stored() && !offsets.contains(owner))
      offsets[owner] = allocator.take(owner->bytes(), last_step[owner]);
  };
  for (size_t i = 0; i < steps.size(); ++i) {
    std::ranges::for_each(steps[i].inputs, place);  // An empty tensor has no step that makes it.
    std::ranges::for_each(steps[i].results, place);
    arena.scratch.push_back(allocator.take(steps[i].kernel.scratch_bytes, i));
    allocator.finish_step(i);
  }
  arena.bytes = allocator.end();
  return arena;
}

std::vector<std::vector<size_t>> dependencies(const std::vector<ScheduledStep>& steps, const Arena& arena) {
  std::vector<std::vector<Access>> accesses(steps.size());
  std::vector<std::vector<size_t>> direct(steps.size());
  for (size_t i = 0; i < steps.size(); ++i) {
    for (const Tensor& tensor : steps[i].inputs) accesses[i].push_back(access(tensor, arena, false));
    for (const Tensor& tensor : steps[i].results) accesses[i].push_back(access(tensor, arena, true));
    accesses[i].push_back({nullptr, arena.scratch[i], arena.scratch[i] + steps[i].kernel.scratch_bytes, true});
    std::erase_if(accesses[i], [](const Access& range) { return range.begin == range.end; });

    std::vector<bool> is_ancestor(i);
    for (size_t earlier = i; earlier-- > 0;) {
      if (!is_ancestor[earlier]) {
        if (std::ranges::find_first_of(accesses[i], accesses[earlier], &Access::orders) == accesses[i].end()) continue;
        direct[i].insert(direct[i].begin(), earlier);
      }
      for (const size_t before : direct[earlier]) is_ancestor[before] = true;
    }
  }
  return direct;
}

}  // namespace nybble
