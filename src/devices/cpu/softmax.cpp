#include "graph/ops/softmax.h"

#include <limits>

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/reductions.h"
#include "graph/ops/alibi.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const Softmax& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const Operand x = memory[op.x];
    const Operand mask = memory[op.mask];
    const float* sinks = memory[op.sinks].as<float>();
    auto* y = memory[result].as<float>();
    const int64_t width = x.sizes[3];
    machine.for_each(x.rows(), width, [&](int64_t row, int /*thread*/) {
      const auto [batch, head, token] = row_index(x.sizes, row);
      float* to = y + row * width;
      ReductionKernels::Scores scores{op.scale, nullptr, alibi_slope(op.max_bias, head, x.sizes[1]),
                                      sinks != nullptr ? sinks[head] : -std::numeric_limits<float>::infinity()};
      if (mask) {
        const std::byte* masks = mask.row(batch % mask.sizes[0], head % mask.sizes[1], token % mask.sizes[2]);
        scores.mask = machine.read(mask, masks, {0, width}, to);
      }
      kernels<ReductionKernels>(machine.isa).softmax(scores, x.as<float>() + row * width, to, width);
    });
  }};
}

}  // namespace nybble::cpu
