// Operations in which each result is made from a small window of a plane. A thread makes a few results of one row, so
// that it works out each tap's row once for all of them. The cache serves the overlap between windows.
#include <cfloat>
#include <utility>

#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/interpolate.h"
#include "graph/ops/stencil.h"

namespace nybble::cuda {
namespace {

template <class Rule>
struct WindowJob {
  Sweep sweep;
  Operand x;
  float* result;
  Rule rule;
};

template <class Rule>
__global__ void __launch_bounds__(Sweep::kThreads) from_windows(const __grid_constant__ WindowJob<Rule> job) {
  const Sweeper<Rule::kHeld> self(job.sweep);
  begin_kernel();
  if (!self.is_idle) self.store(job.rule(job.x, self), job.result + self.row * job.sweep.width);
}

template <bool takes_greatest, int held>
struct StencilRule {
  static constexpr int kHeld = held;
  using Values = std::array<float, kHeld>;

  Stencil::Kind kind;
  const float* weights;
  Slide down;
  Slide across;

  __device__ Values operator()(const Operand& x, const Sweeper<kHeld>& self) const {
    const Slide::Span lines = down.taps_inside(self.at[2]);
    const auto* top = reinterpret_cast<const float*>(x.row(self.at[0], self.at[1], down.at(self.at[2], 0)));
    Values values;
    std::array<const float*, kHeld> corners;
    std::array<unsigned, kHeld> firsts;
    std::array<unsigned, kHeld> counts;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const Slide::Span inside = across.taps_inside(self.column(i));
      values[i] = takes_greatest ? -FLT_MAX : 0;
      corners[i] = top + across.at(self.column(i), 0);
      firsts[i] = static_cast<unsigned>(inside.first);
      counts[i] = static_cast<unsigned>(inside.end - inside.first);
    }
    const auto taps = static_cast<unsigned>(across.taps);
#pragma unroll 1
    for (int64_t line = lines.first; line < lines.end; ++line) {
      const float* factors = weights + (self.at[1] * down.taps + line) * taps;
      int64_t offset = line * down.dilation * across.size;
#pragma unroll 4
      for (unsigned tap = 0; tap < taps; ++tap, offset += across.dilation) {
        const float weight = !takes_greatest && weights != nullptr ? factors[tap] : 1;
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const bool is_inside = tap - firsts[i] < counts[i];
          const float value = is_inside ? corners[i][offset] : -FLT_MAX;
          values[i] = takes_greatest ? fmaxf(values[i], value) : (is_inside ? values[i] + weight * value : values[i]);
        }
      }
    }
    if (kind == Stencil::Kind::kMax || kind == Stencil::Kind::kWeighted) return values;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) {
      const int64_t count = kind == Stencil::Kind::kMean ? down.taps * taps : (lines.end - lines.first) * counts[i];
      values[i] /= fmaxf(static_cast<float>(count), 1);
    }
    return values;
  }
};

/// One axis of a Fold.
struct Folding {
  Slide slide;
  Divisor stride;

  /// Calls `use(tap, place)` for each tap that stands on an element.
  template <class Use>
  __device__ void for_each_tap(int64_t index, const Use& use) const {
    // Without dilation, those taps are a stride apart.
    const bool skips = slide.dilation == 1;
#pragma unroll 1
    for (int64_t tap = skips ? divide(index + slide.padding, stride).remainder : 0;
         tap < slide.taps && slide.at(0, tap) <= index; tap += skips ? slide.stride : 1) {
      const auto [place, rest] = divide(index - slide.at(0, tap), stride);
      if (rest == 0 && place < slide.places) use(tap, place);
    }
  }
};

/// Each result gathers the taps that stand on it, which needs no atomic additions.
struct FoldRule {
  static constexpr int kHeld = 1;

  Folding down;
  Folding across;

  __device__ std::array<float, kHeld> operator()(const Operand& columns, const Sweeper<kHeld>& self) const {
    float sum = 0;
    down.for_each_tap(self.at[2], [&](int64_t line, int64_t y) {
      const std::byte* row =
          columns.row(self.at[0], self.at[1], line * across.slide.taps) + y * across.slide.places * columns.strides[3];
      across.for_each_tap(self.column(0), [&](int64_t tap, int64_t place) {
        sum += *reinterpret_cast<const float*>(row + tap * columns.strides[2] + place * columns.strides[3]);
      });
    });
    return {sum};
  }
};

/// The sources and weights of one axis, worked out once by a kernel of their own: [taps, new size].
struct TapTable {
  struct alignas(8) Entry {
    int32_t source;
    float weight;
  };

  Resampling axis;
  int64_t taps = axis.taps();
  Entry* entries = nullptr;

  int64_t bytes() const { return taps * axis.new_size * int64_t{sizeof(Entry)}; }
  __device__ Entry& at(int64_t tap, int64_t index) const { return entries[tap * axis.new_size + index]; }
};

__global__ void __launch_bounds__(Sweep::kThreads) fill_table(const __grid_constant__ TapTable table) {
  const int64_t index = thread_number();
  begin_kernel();
  if (index >= table.axis.new_size) return;
  table.axis.for_each_tap(index, [&](int64_t tap, int64_t source, float weight) {
    table.at(tap, index) = {static_cast<int32_t>(source), weight};
  });
}

struct InterpolateRule {
  static constexpr int kHeld = 8;
  using Values = std::array<float, kHeld>;

  TapTable down;
  TapTable across;

  __device__ Values operator()(const Operand& x, const Sweeper<kHeld>& self) const {
    const std::byte* plane = x.row(self.at[0], self.at[1], 0);
    Values values{};
#pragma unroll 1
    for (int64_t tap = 0; tap < across.taps; ++tap) {
      std::array<TapTable::Entry, kHeld> columns{};
#pragma unroll
      for (int i = 0; i < kHeld; ++i) {
        if (self.has(i)) columns[i] = across.at(tap, self.column(i));
      }
      // Summing each column by itself keeps a large window accurate.
      Values sums{};
#pragma unroll 2
      for (int64_t line = 0; line < down.taps; ++line) {
        const auto [source, weight] = down.at(line, self.at[2]);
        const auto* row = reinterpret_cast<const float*>(plane + source * x.strides[2]);
#pragma unroll
        for (int i = 0; i < kHeld; ++i) sums[i] += weight * row[columns[i].source];
      }
      for (int i = 0; i < kHeld; ++i) values[i] += columns[i].weight * sums[i];
    }
    return values;
  }
};

template <class Rule>
void launch_windows(const Context& context, const Operand& x, const Operand& result, const Rule& rule) {
  const WindowJob<Rule> job{Sweep(result.sizes, Rule::kHeld, false), x, result.as<float>(), rule};
  context.launch(from_windows<Rule>, job.sweep.grid(), job);
}

template <bool takes_greatest, int held>
Kernel lower_stencil(const Context& context, const Stencil& op, const Tensor& result) {
  return {[=, &context](const Memory& memory, std::byte* /*scratch*/) {
    launch_windows<StencilRule<takes_greatest, held>>(context, memory[op.x], memory[result],
                                                      {op.kind, memory[op.weights].as<float>(), op.down, op.across});
  }};
}

}  // namespace

Lowered lower(Context& context, const Stencil& op, const Tensor& result) {
  if (op.kind == Stencil::Kind::kMax) return lower_stencil<true, 4>(context, op, result);
  // A Sweep gives each result of so short a row its own thread.
  if (op.across.places <= 8) return lower_stencil<false, 1>(context, op, result);
  return lower_stencil<false, 4>(context, op, result);
}

Lowered lower(Context& context, const Fold& op, const Tensor& result) {
  const FoldRule rule{{op.down, Divisor(op.down.stride)}, {op.across, Divisor(op.across.stride)}};
  return Kernel{[=, &context](const Memory& memory, std::byte* /*scratch*/) {
    launch_windows(context, memory[op.columns], memory[result], rule);
  }};
}

Lowered lower(Context& context, const Interpolate& op, const Tensor& result) {
  const InterpolateRule unplaced{{op.down}, {op.across}};
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    InterpolateRule rule = unplaced;
    for (TapTable* table : {&rule.down, &rule.across}) {
      table->entries = reinterpret_cast<TapTable::Entry*>(std::exchange(scratch, scratch + table->bytes()));
      context.launch(fill_table, {grid_size(ceil_div(table->axis.new_size, Sweep::kThreads)), Sweep::kThreads}, *table);
    }
    launch_windows(context, memory[op.x], memory[result], rule);
  };
  return Kernel{launch, unplaced.down.bytes() + unplaced.across.bytes()};
}

}  // namespace nybble::cuda
