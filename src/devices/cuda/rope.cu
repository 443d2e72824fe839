// RoPE. A thread turns four pairs if memory's alignment lets them move together, and otherwise one. Past the last pair
// it only copies.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/rope.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;

struct RopeJob {
  Rows rows;
  Divisor threads_a_row;
  Operand x;
  const float* cos;
  const float* sin;
  float* result;
  int64_t pairs;
  bool is_adjacent;
};

template <int span>
__global__ void __launch_bounds__(kThreads) rotate(const __grid_constant__ RopeJob job) {
  using Floats = Pack<float, span>;
  const auto [row, thread] = divide(thread_number(), job.threads_a_row);
  const RowIndex at = index_of(job.rows, row);
  const int64_t width = job.x.sizes[3];
  const int64_t pair = thread * span;
  const bool is_split = !job.is_adjacent && pair < job.pairs;
  const std::array<int64_t, 2> columns = {is_split ? pair : 2 * pair, is_split ? pair + job.pairs : 2 * pair + span};
  const std::byte* from = row_of(job.x, at);
  begin_kernel();
  if (row >= job.rows.count) return;

  std::array<Floats, 2> runs{};
  for (int i = 0; i < 2; ++i) {
    if (columns[i] < width) runs[i] = *reinterpret_cast<const Floats*>(from + columns[i] * job.x.strides[3]);
  }
  if (pair < job.pairs) {
    const Floats cos = *reinterpret_cast<const Floats*>(job.cos + at[1] * job.pairs + pair);
    const Floats sin = *reinterpret_cast<const Floats*>(job.sin + at[1] * job.pairs + pair);
    const auto turn = [&](int i, int first, int second) {
      float& a = runs[first / span].items[first % span];
      float& b = runs[second / span].items[second % span];
      const float turned = a * cos.items[i] - b * sin.items[i];
      b = a * sin.items[i] + b * cos.items[i];
      a = turned;
    };
    if (is_split) {
#pragma unroll
      for (int i = 0; i < span; ++i) turn(i, i, span + i);
    } else {
#pragma unroll
      for (int i = 0; i < span; ++i) turn(i, 2 * i, 2 * i + 1);
    }
  }
  for (int i = 0; i < 2; ++i) {
    if (columns[i] < width) *reinterpret_cast<Floats*>(job.result + row * width + columns[i]) = runs[i];
  }
}

bool moves_in_packs(const RopeJob& job) {
  const Operand& x = job.x;
  int64_t bytes = x.strides[0] | x.strides[1] | x.strides[2] | (x.sizes[3] | job.pairs) * int64_t{sizeof(float)};
  for (const float* start : {x.as<const float>(), job.cos, job.sin}) bytes |= reinterpret_cast<intptr_t>(start);
  return x.strides[3] == sizeof(float) && bytes % sizeof(Pack<float>) == 0;
}

}  // namespace

Lowered lower(Context& context, const Rope& op, const Tensor& result) {
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const Operand x = memory[op.x];
    RopeJob job{.rows = Rows(x.sizes),
                .threads_a_row = Divisor(),
                .x = x,
                .cos = memory[op.rotation.cos].as<float>(),
                .sin = memory[op.rotation.sin].as<float>(),
                .result = memory[result].as<float>(),
                .pairs = op.pairs(),
                .is_adjacent = op.pairing == Pairing::kAdjacent};
    const bool in_packs = moves_in_packs(job);
    job.threads_a_row = Divisor(ceil_div(x.sizes[3], in_packs ? 8 : 2));
    context.launch(in_packs ? rotate<4> : rotate<1>,
                   {grid_size(ceil_div(job.rows.count * job.threads_a_row.value, kThreads)), kThreads}, job);
  }};
}

}  // namespace nybble::cuda
