// Resizing, first along the rows and then down. A thread keeps the last rows that it resampled, since its next rows of
// the result blend the same ones.
#include "graph/ops/interpolate.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/windows.h"

namespace nybble::cpu {
namespace {

constexpr int64_t kKeptRows = 8;

}  // namespace

template <>
Kernel lower(Machine& machine, const Interpolate& op, const Step& step) {
  const int64_t width = op.across.new_size;
  const int64_t table_bytes = padded_floats(op.across.taps() * width);
  const int64_t kept_bytes = padded_floats(kKeptRows * width);
  const auto launch = [=, &machine, result = step.results[0]](const Memory& memory, std::byte* scratch) {
    auto* indices = reinterpret_cast<int32_t*>(scratch);
    float* weights = floats_at(scratch + table_bytes);
    machine.for_each(width, op.across.taps(), [&](int64_t i, int /*thread*/) {
      op.across.for_each_tap(i, [&](int64_t tap, int64_t source, float weight) {
        indices[tap * width + i] = static_cast<int32_t>(source);
        weights[tap * width + i] = weight;
      });
    });

    const float* x = memory[op.x].as<float>();
    auto* y = memory[result].as<float>();
    const auto resample = kernels<WindowKernels>(machine.isa).resample;
    machine.for_ranges(result.shape().rows(), width, [&](Range rows, int thread) {
      std::array<int64_t, kKeptRows> held{};
      held.fill(-1);
      for (int64_t row = rows.first; row < rows.end; ++row) {
        std::fill_n(y + row * width, width, 0.0F);
        op.down.for_each_tap(row % op.down.new_size, [&](int64_t /*tap*/, int64_t source, float weight) {
          source += row / op.down.new_size * op.down.size;
          float* kept = floats_at(scratch + 2 * table_bytes + thread * kept_bytes) + source % kKeptRows * width;
          if (std::exchange(held[source % kKeptRows], source) != source)
            resample(x + source * op.across.size, indices, weights, op.across.taps(), kept, width);
          machine.rows.add_scaled(kept, weight, y + row * width, width);
        });
      }
    });
  };
  return {launch, 2 * table_bytes + machine.threads() * kept_bytes};
}

}  // namespace nybble::cpu
