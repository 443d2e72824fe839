#include "devices/cpu/rope.h"

#include "devices/cpu/lower.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const Rope& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const Operand x = memory[op.x];
    const Operand y = memory[result];
    const Rotator rotator(op, memory);
    const int64_t size = op.head_size();
    machine.for_ranges(y.rows(), size, [&](Range heads, int /*thread*/) {
      for (int64_t head = heads.first; head < heads.end; ++head) {
        const RowIndex at = row_index(x.sizes, head);
        float* to = y.as<float>() + head * size;
        machine.read_into(x, row_at(x, at), {0, size}, to);
        rotator.turn(machine, at[1], to, size);
      }
    });
  }};
}

}  // namespace nybble::cpu
