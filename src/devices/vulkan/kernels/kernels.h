// Which shader carries out each operation, with which arguments, over which grid.
#pragma once

#include "devices/vulkan/kernels/program.h"

namespace nybble::vulkan {

/// Each adds the dispatches of a step that the program has begun, if the operation is one of its own, and in a form
/// that it can run. Otherwise it returns false.
bool add_array_step(Program& program, const Step& step);
bool add_row_step(Program& program, const Step& step);
bool add_projection_step(Program& program, const Step& step);
bool add_expert_step(Program& program, const Step& step);
bool add_attention_step(Program& program, const Step& step);

inline bool add_step(Program& program, const Step& step) {
  return add_projection_step(program, step) || add_expert_step(program, step) || add_attention_step(program, step) ||
         add_array_step(program, step) || add_row_step(program, step);
}

/// Calls `add(op)` if the step's operation is one of Ops, and gives its answer.
template <class... Ops, class Add>
bool add_one_of(const Step& step, const Add& add) {
  return ((step.operation.as<Ops>() != nullptr && add(*step.operation.as<Ops>())) || ...);
}

enum class Packing : uint8_t { kPack, kUnpack };

/// Moves `count` rows of a packed weight, from `first_row` on, from or to `plain`, which holds them as files do.
void add_packing(Program& program, Packing way, const Operand& weight, int64_t first_row, int64_t count,
                 std::byte* plain);

/// For a workgroup that takes a row.
inline uint32_t threads_for_row(int64_t width) { return width <= 256 ? 32 : Program::kThreads; }

}  // namespace nybble::vulkan
