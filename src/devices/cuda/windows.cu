// Operations in which each result is made from a small window of a plane. A thread makes a few results of one row, so
// that it works out each tap's row once for all of them. The cache serves the overlap between windows.
#include <cfloat>

#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/interpolate.h"
#include "graph/ops/stencil.h"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 4;
using Values = std::array<float, kHeld>;

template <class Rule>
struct WindowJob {
  Sweep sweep;
  Operand x;
  float* result;
  Rule rule;
};

template <class Rule>
__global__ void __launch_bounds__(Sweep::kThreads) from_windows(const __grid_constant__ WindowJob<Rule> job) {
  const Sweeper<kHeld> self(job.sweep);
  begin_kernel();
  if (!self.is_idle) self.store(job.rule(job.x, self), job.result + self.row * job.sweep.width);
}

struct StencilRule {
  using Kind = Stencil::Kind;

  Kind kind;
  const float* weights;
  Slide down;
  Slide across;

  __device__ Values operator()(const Operand& x, const Sweeper<kHeld>& self) const {
    Values values;
    Values counts{};
    std::array<int64_t, kHeld> starts;
    for (int i = 0; i < kHeld; ++i) {
      values[i] = kind == Kind::kMax ? -FLT_MAX : 0;
      starts[i] = across.at(self.column(i), 0);
    }
    for (int64_t line = 0; line < down.taps; ++line) {
      const int64_t y = down.at(self.at[2], line);
      if (!down.holds(y)) continue;
      const auto* row = reinterpret_cast<const float*>(x.row(self.at[0], self.at[1], y));
      const int64_t first_weight = (self.at[1] * down.taps + line) * across.taps;
      for (int64_t tap = 0; tap < across.taps; ++tap) {
        const float weight = weights != nullptr ? weights[first_weight + tap] : 1;
        std::array<bool, kHeld> is_inside;
        Values taps;
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const int64_t column = starts[i] + tap * across.dilation;
          is_inside[i] = static_cast<uint64_t>(column) < static_cast<uint64_t>(across.size);
          taps[i] = is_inside[i] ? row[column] : 0;
        }
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          if (!is_inside[i]) continue;
          values[i] = kind == Kind::kMax ? fmaxf(values[i], taps[i]) : values[i] + weight * taps[i];
          ++counts[i];
        }
      }
    }
    for (int i = 0; i < kHeld && (kind == Kind::kMean || kind == Kind::kMeanInside); ++i)
      values[i] /= kind == Kind::kMean ? static_cast<float>(down.taps * across.taps) : fmaxf(counts[i], 1);
    return values;
  }
};

/// Each result gathers the taps that stand on it, which needs no atomic additions.
struct FoldRule {
  Slide down;
  Slide across;
  Divisor down_stride;
  Divisor across_stride;

  /// `Fold::place_on`, without its slow division.
  __device__ static int64_t place_on(const Slide& slide, const Divisor& stride, int64_t index, int64_t tap) {
    const int64_t distance = index - slide.at(0, tap);
    const auto [place, rest] = divide(distance, stride);
    return distance >= 0 && rest == 0 && place < slide.places ? place : -1;
  }

  __device__ Values operator()(const Operand& columns, const Sweeper<kHeld>& self) const {
    Values values{};
    for (int64_t line = 0; line < down.taps; ++line) {
      const int64_t y = place_on(down, down_stride, self.at[2], line);
      for (int64_t tap = 0; y >= 0 && tap < across.taps; ++tap) {
        const std::byte* row = columns.row(self.at[0], self.at[1], line * across.taps + tap);
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const int64_t place = place_on(across, across_stride, self.column(i), tap);
          if (place >= 0)
            values[i] += *reinterpret_cast<const float*>(row + (y * across.places + place) * columns.strides[3]);
        }
      }
    }
    return values;
  }
};

struct InterpolateRule {
  Resampling down;
  Resampling across;

  __device__ Values operator()(const Operand& x, const Sweeper<kHeld>& self) const {
    const auto y = down.position<float>(self.at[2]);
    std::array<Resampling::Position<float>, kHeld> positions;
    for (int i = 0; i < kHeld; ++i) positions[i] = across.position<float>(self.column(i));
    Values values{};
    Values totals{};
    const int64_t lines = down.taps();
    const int64_t taps = across.taps();
    for (int64_t line = 0; line < lines; ++line) {
      const auto* row = reinterpret_cast<const float*>(x.row(self.at[0], self.at[1], down.source(y, line)));
      const float line_weight = down.weight(y, line);
      // Summing each line by itself keeps a large window accurate.
      Values sums{};
      Values weights{};
      for (int64_t tap = 0; tap < taps; ++tap) {
#pragma unroll
        for (int i = 0; i < kHeld; ++i) {
          const float weight = across.weight(positions[i], tap);
          sums[i] += weight * row[across.source(positions[i], tap)];
          weights[i] += weight;
        }
      }
      for (int i = 0; i < kHeld; ++i) {
        values[i] += line_weight * sums[i];
        totals[i] += line_weight * weights[i];
      }
    }
    for (int i = 0; i < kHeld; ++i) values[i] /= totals[i];
    return values;
  }
};

/// `bind(memory)` gives the Rule.
template <class Rule, class Bind>
Kernel lower_windows(const Context& context, const Tensor& x, const Tensor& result, Bind bind) {
  return {[=, &context](const Memory& memory, std::byte* /*scratch*/) {
    const Operand to = memory[result];
    const WindowJob<Rule> job{Sweep(to.sizes, kHeld, false), memory[x], to.as<float>(), bind(memory)};
    context.launch(from_windows<Rule>, job.sweep.grid(), job);
  }};
}

}  // namespace

Lowered lower(Context& context, const Stencil& op, const Tensor& result) {
  return lower_windows<StencilRule>(context, op.x, result, [op](const Memory& memory) {
    return StencilRule{op.kind, memory[op.weights].as<float>(), op.down, op.across};
  });
}

Lowered lower(Context& context, const Fold& op, const Tensor& result) {
  const FoldRule rule{op.down, op.across, Divisor(op.down.stride), Divisor(op.across.stride)};
  return lower_windows<FoldRule>(context, op.columns, result, [rule](const Memory& /*memory*/) { return rule; });
}

Lowered lower(Context& context, const Interpolate& op, const Tensor& result) {
  const InterpolateRule rule{op.down, op.across};
  return lower_windows<InterpolateRule>(context, op.x, result, [rule](const Memory& /*memory*/) { return rule; });
}

}  // namespace nybble::cuda
