#include "compiler/guards.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace nybble {
namespace {

constexpr std::byte kPoison{0xff};
constexpr int64_t kGuardBytes = 4 * Memory::kAlignment;

}  // namespace

Arena assign_guarded_memory(const std::vector<ScheduledStep>& steps, const std::vector<Tensor>& inputs,
                            const std::vector<Tensor>& results) {
  Arena arena{.guards = {{0, kGuardBytes, "the start of the arena"}}, .bytes = kGuardBytes};
  const auto take = [&](int64_t bytes, std::string name) {
    const int64_t begin = arena.bytes;
    arena.bytes = round_up(begin + bytes, Memory::kAlignment) + kGuardBytes;
    arena.guards.push_back({begin + bytes, arena.bytes, std::move(name)});
    return begin;
  };
  const auto place = [&](const std::vector<Tensor>& tensors) {
    for (const Tensor& tensor : tensors) {
      const Node* owner = tensor.node().owner;
      if (!owner->is_stored() && !arena.memory.offsets.contains(owner))
        arena.memory.offsets[owner] = take(owner->bytes(), to_string(tensor));
    }
    return arena.bytes;
  };
  arena.inputs_end = place(inputs);
  arena.results_end = place(results);
  for (const ScheduledStep& step : steps) {
    place(step.inputs);
    place(step.results);
    arena.scratch.push_back(take(step.kernel.scratch_bytes, "the scratch of " + step.operation.name()));
  }
  return arena;
}

void poison(Backend& backend, const Arena& arena, std::byte* start, std::byte* staging) {
  const std::vector<std::byte> bytes(arena.bytes, kPoison);
  backend.upload(start, bytes);
  backend.wait();
  std::fill_n(staging, arena.inputs_end, kPoison);
}

void verify_guards(Backend& backend, const Arena& arena) {
  std::vector<std::byte> bytes(arena.bytes);
  backend.download(bytes, arena.memory.arena);
  backend.wait();
  for (const auto& [begin, end, after] : arena.guards) {
    for (int64_t at = begin; at < end; ++at) {
      require(bytes[at] == kPoison, "a kernel wrote out of bounds: {} bytes after {}, and {} before the next value",
              at - begin, after, end - at);
    }
  }
}

}  // namespace nybble
