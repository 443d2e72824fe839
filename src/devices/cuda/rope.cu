// RoPE. Each element is computed by itself, from itself and its partner, which the cache has just brought in.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/rope.h"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 8;

struct RopeJob {
  Sweep sweep;
  Operand x;
  const float* cos;
  const float* sin;
  float* result;
  int pairs;
  bool is_adjacent;
};

__global__ void __launch_bounds__(Sweep::kThreads) rotate(const __grid_constant__ RopeJob job) {
  const Sweeper<kHeld> self(job.sweep);
  const std::byte* row = row_of(job.x, self.at);
  const float* cos = job.cos + self.at[1] * job.pairs;
  const float* sin = job.sin + self.at[1] * job.pairs;
  begin_kernel();
  if (self.is_idle) return;
  std::array<float, kHeld> values = self.load<float>(row, job.x.strides[3]);
  std::array<float, kHeld> partners{};
  std::array<float, kHeld> cosines;
  std::array<float, kHeld> sines{};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    const int k = static_cast<int>(self.column(i));
    const bool is_second = job.is_adjacent ? k % 2 == 1 : k >= job.pairs;
    const int pair = job.is_adjacent ? k / 2 : k - (is_second ? job.pairs : 0);
    const int partner = job.is_adjacent ? k ^ 1 : (is_second ? pair : k + job.pairs);
    cosines[i] = 1;
    if (k >= 2 * job.pairs) continue;
    partners[i] = *reinterpret_cast<const float*>(row + partner * job.x.strides[3]);
    cosines[i] = cos[pair];
    sines[i] = is_second ? sin[pair] : -sin[pair];
  }
#pragma unroll
  for (int i = 0; i < kHeld; ++i) values[i] = values[i] * cosines[i] + partners[i] * sines[i];
  self.store(values, job.result + self.row * job.sweep.width);
}

}  // namespace

Lowered lower(Context& context, const Rope& op, const Tensor& result) {
  if (op.head_size() > INT32_MAX / 2) return std::nullopt;
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const Operand x = memory[op.x];
    const RopeJob job{Sweep(x.sizes, kHeld, false),        x,
                      memory[op.rotation.cos].as<float>(), memory[op.rotation.sin].as<float>(),
                      memory[result].as<float>(),          static_cast<int>(op.pairs()),
                      op.pairing == Pairing::kAdjacent};
    context.launch(rotate, job.sweep.grid(), job);
  }};
}

}  // namespace nybble::cuda
