// The element-wise family. A thread takes eight elements through the whole chain, so that it chooses each function and
// each type once for all eight, and one kernel serves every Map. A small Map is sooner done with a thread for each
// element.
#include <utility>

#include "devices/cuda/moves.cuh"
#include "devices/cuda/ptx.cuh"
#include "graph/ops/map.h"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 8;
/// It leaves 48 registers a thread, which the commonest functions fit, and enough loads in flight.
constexpr int kResidentBlocks = 5;

constexpr int64_t kMostOfSmall = 1 << 15;

struct MapJob {
  Sweep sweep;
  Operand source;
  Destination destination;
  std::array<BoundLink, Map::kMaxLinks> links;
  int link_count;
};

template <Function function, class Values>
__device__ __forceinline__ void apply_to_all(const Scalar& scalar, Values& x, const Values& y) {
  const Scalar known{function, scalar.constants};
#pragma unroll
  for (size_t i = 0; i < x.size(); ++i) x[i] = known(x[i], y[i]);
}

/// For a function among those numbered from `first` up to `end`, which it finds by halving.
template <int first, int end, class Values>
__device__ __forceinline__ void apply(const Scalar& scalar, Values& x, const Values& y) {
  constexpr int kMiddle = (first + end) / 2;
  if constexpr (first == kMiddle) {
    apply_to_all<static_cast<Function>(first)>(scalar, x, y);
  } else if (static_cast<int>(scalar.function) < kMiddle) {
    apply<first, kMiddle>(scalar, x, y);
  } else {
    apply<kMiddle, end>(scalar, x, y);
  }
}

constexpr int kFirstUnary = static_cast<int>(Function::kNegate);
constexpr int kFunctions = kFunctionNames.size();

template <int held>
__global__ void __launch_bounds__(Sweep::kThreads, kResidentBlocks) map(const __grid_constant__ MapJob job) {
  using Values = std::array<float, held>;
  const Sweeper<held> self(job.sweep);
  const auto load = [&](const Operand& from) {
    return self.load_numbers(from.type, row_of(from, self.at), from.strides[3]);
  };
  allow_next_kernel();
  // Each link's load would otherwise wait for memory in turn, and its arguments too.
  for (int i = -1; held == 1 && !self.is_idle && i < job.link_count; ++i) {
    const Operand& from = i < 0 ? job.source : job.links[i].other;
    if (from) prefetch(row_of(from, self.at) + self.column(0) * from.strides[3]);
  }
  wait_for_inputs();
  if (self.is_idle) return;
  Values values = load(job.source);
#pragma unroll 1
  for (int i = 0; i < job.link_count; ++i) {
    const BoundLink& link = job.links[i];
    if (link.other) {
      Values other = load(link.other);
      if (link.other_first) other = std::exchange(values, other);
      apply<0, kFirstUnary>(link.scalar, values, other);
    } else {
      apply<kFirstUnary, kFunctions>(link.scalar, values, Values{});
    }
  }
  const Operand& result = job.destination.rows;
  if (std::byte* row = row_of(job.destination, self.at))
    self.store_numbers(values, result.type, row, result.strides[3]);
}

}  // namespace

void map_numbers(const Context& context, const Operand& from, std::span<const BoundLink> links, const Destination& to) {
  MapJob job{Sweep(from.sizes, kHeld, false), from, to, {}, static_cast<int>(links.size())};
  std::copy(links.begin(), links.end(), job.links.begin());
  std::vector<Operand*> operands = {&job.destination.rows, &job.source};
  for (BoundLink& link : job.links) {
    if (link.other) operands.push_back(&link.other);
  }
  if (!to.indices) simplify_axes(operands);
  const bool is_small = from.rows() * from.sizes[3] <= kMostOfSmall;
  job.sweep = Sweep(job.source.sizes, is_small ? 1 : kHeld, !is_small);
  context.launch(is_small ? map<1> : map<kHeld>, job.sweep.grid(), job);
}

}  // namespace nybble::cuda
