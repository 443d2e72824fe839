#include "graph/ops/softmax.h"

#include <limits>

#include "devices/cpu/lower.h"
#include "devices/cpu/streams.h"
#include "devices/cpu/vector/reductions.h"
#include "graph/ops/alibi.h"

namespace nybble::cpu {

template <>
Kernel lower(Machine& machine, const Softmax& op, const Step& step) {
  // A row that waits in scratch has to stay in the caches.
  constexpr int64_t kLongestStreamed = 1 << 16;
  const int64_t width = op.x.shape()[-1];
  const bool streams = step.results[0].node().bytes() >= kLeastStreamed && width <= kLongestStreamed &&
                       width * sizeof(float) % kCacheLine == 0;
  const int64_t per_thread = streams ? padded_floats(width) : 0;
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    const Operand x = memory[op.x];
    const Operand mask = memory[op.mask];
    const float* sinks = memory[op.sinks].as<float>();
    auto* y = memory[result].as<float>();
    machine.for_ranges(x.rows(), width, [&](Range rows, int thread) {
      for (int64_t row = rows.first; row < rows.end; ++row) {
        const auto [batch, head, token] = row_index(x.sizes, row);
        float* to = y + row * width;
        float* work = streams ? floats_at(scratch + thread * per_thread) : to;
        ReductionKernels::Scores scores{op.scale, nullptr, alibi_slope(op.max_bias, head, x.sizes[1]),
                                        sinks != nullptr ? sinks[head] : -std::numeric_limits<float>::infinity()};
        if (mask) {
          const std::byte* masks = mask.row(batch % mask.sizes[0], head % mask.sizes[1], token % mask.sizes[2]);
          scores.mask = machine.read(mask, masks, {0, width}, work);
          scores.next_mask = {masks + mask.strides[2], mask.strides[3]};
        }
        kernels<ReductionKernels>(machine.isa).softmax(scores, x.as<float>() + row * width, work, to, width);
      }
      finish_streams(machine, streams);
    });
  };
  return {launch, per_thread * machine.threads()};
}

}  // namespace nybble::cpu
