#include "devices/cpu/norm.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/streams.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const Norm& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const Operand x = memory[op.x];
    const Operand y = memory[result];
    RowKernels::Normalization how = normalization(op, memory);
    const int64_t width = y.sizes[3];
    how.streams = result.node().bytes() >= kLeastStreamed && y.strides[2] % 64 == 0;
    machine.for_ranges(y.rows(), width, [&](Range rows, int /*thread*/) {
      for (int64_t row = rows.first; row < rows.end; ++row) {
        float* to = y.as<float>() + row * width;
        machine.rows.normalize(how, machine.read(x, row_at(x, row_index(x.sizes, row)), {0, width}, to), to, width);
      }
      finish_streams(machine, how.streams);
    });
  }};
}

}  // namespace nybble::cpu
