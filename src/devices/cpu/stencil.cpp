#include "graph/ops/stencil.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/windows.h"

namespace nybble::cpu {
namespace {

/// Makes some columns of one row of the result.
void fold_row(const Fold& op, const Operand& from, const RowIndex& at, Range columns, float* row) {
  std::fill(row + columns.first, row + columns.end, 0.0F);
  Slide across = op.across;
  across.padding += columns.first;
  across.size = columns.size();
  const int64_t step = from.strides[3] / int64_t{sizeof(float)};
  for (int64_t y = 0; y < op.down.taps; ++y) {
    const int64_t place = Fold::place_on(op.down, at[2], y);
    for (int64_t tap = 0; tap < across.taps && place >= 0; ++tap) {
      const float* values = floats_at(from.row(at[0], at[1], y * across.taps + tap)) + place * across.places * step;
      const Slide::Span inside = across.places_inside(tap);
      for (int64_t i = inside.first; i < inside.end; ++i) row[columns.first + across.at(i, tap)] += values[i * step];
    }
  }
}

}  // namespace

template <>
Kernel lower(Machine& machine, const Stencil& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const WindowKernels::Planes planes{.down = op.down,
                                       .across = op.across,
                                       .channels = op.x.shape()[1],
                                       .x = memory[op.x].as<float>(),
                                       .weights = memory[op.weights].as<float>(),
                                       .result = memory[result].as<float>(),
                                       .takes_greatest = op.kind == Stencil::Kind::kMax,
                                       .counts_padding = op.kind == Stencil::Kind::kMean};
    machine.for_ranges(result.shape().rows(), op.across.places * op.across.taps, [&](Range rows, int /*thread*/) {
      kernels<WindowKernels>(machine.isa).stencil(planes, rows.first, rows.end);
    });
  }};
}

template <>
Kernel lower(Machine& machine, const Fold& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    // Each tap passes over a piece again, and the next channel reads the same cache lines of the columns.
    constexpr int64_t kPiece = 1024;
    const Operand from = memory[op.columns];
    const Operand to = memory[result];
    machine.for_tiles(to.rows(), to.sizes[3], kPiece, [&](Range rows, Range columns, int /*thread*/) {
      for (int64_t row = rows.first; row < rows.end; ++row)
        fold_row(op, from, row_index(to.sizes, row), columns, to.as<float>() + row * to.sizes[3]);
    });
  }};
}

}  // namespace nybble::cpu
