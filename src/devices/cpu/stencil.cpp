#include "graph/ops/stencil.h"

#include "devices/cpu/lower.h"
#include "devices/cpu/vector/moves.h"
#include "devices/cpu/vector/windows.h"

namespace nybble::cpu {
namespace {

// Signals up to this long, such as ssm_conv's for a few tokens, fill vectors better across their channels.
constexpr int64_t kShortSignal = 20;
constexpr int64_t kChannels = 112;

bool has_short_signals(const Stencil& op) {
  const auto is_single = [](const Slide& slide) { return slide.size == 1 && slide.padding == 0; };
  return op.weights && is_single(op.down) && op.across.size <= kShortSignal && op.across.padding == 0;
}

void convolve_short_signals(Machine& machine, const WindowKernels::Planes& planes, int64_t batch) {
  const Slide& across = planes.across;
  const auto transpose = kernels<MoveKernels>(machine.isa).transpose;
  const int64_t groups = ceil_div(planes.channels, kChannels);
  machine.for_each(batch * groups, kChannels * across.size, [&](int64_t task, int /*thread*/) {
    constexpr int64_t kFloat = sizeof(float);
    const Range channels = piece(task % groups, kChannels, planes.channels);
    const int64_t count = channels.size();
    const int64_t first = task / groups * planes.channels + channels.first;
    alignas(64) float x[kShortSignal][kChannels];
    alignas(64) float weights[kShortSignal][kChannels];
    alignas(64) float y[kShortSignal][kChannels];
    transpose({planes.x + first * across.size, count, across.size, across.size * kFloat}, x, sizeof x[0]);
    transpose({planes.weights + channels.first * across.taps, count, across.taps, across.taps * kFloat}, weights,
              sizeof weights[0]);
    for (int64_t place = 0; place < across.places; ++place)
      kernels<WindowKernels>(machine.isa)
          .weigh_rows(x[across.at(place, 0)], across.dilation * kChannels, weights[0], kChannels, across.taps, y[place],
                      count);
    transpose({y, across.places, count, sizeof y[0]}, planes.result + first * across.places, across.places * kFloat);
  });
}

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
    if (has_short_signals(op)) return convolve_short_signals(machine, planes, op.x.shape()[0]);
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
