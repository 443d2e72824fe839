// Forward substitution. A thread solves one column, a band of rows at a time, so that each earlier unknown is read once
// for the whole band. Neighbouring threads read the same coefficients and neighbouring unknowns.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/solve_triangular.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 64;
constexpr int kBand = 8;

struct SolveJob {
  const float* lower;
  const float* right;
  float* result;
  int64_t systems;
  int64_t size;
  Divisor columns;
};

__global__ void __launch_bounds__(kThreads) solve(const __grid_constant__ SolveJob job) {
  const auto [system, column] = divide(thread_number(), job.columns);
  const int64_t size = job.size;
  const int64_t step = job.columns.value;
  const float* right = job.right + system * size * step + column;
  float* unknowns = job.result + system * size * step + column;
  begin_kernel();
  if (system >= job.systems) return;
  for (int64_t top = 0; top < size; top += kBand) {
    // Rows past the end repeat the last one, and are not stored.
    std::array<const float*, kBand> rows;
    std::array<float, kBand> rest;
    for (int i = 0; i < kBand; ++i) {
      const int64_t row = min(top + i, size - 1);
      rows[i] = job.lower + (system * size + row) * size;
      rest[i] = right[row * step];
    }
#pragma unroll 2
    for (int64_t k = 0; k < top; ++k) {
      const float known = unknowns[k * step];
      for (int i = 0; i < kBand; ++i) rest[i] -= rows[i][k] * known;
    }
#pragma unroll
    for (int i = 0; i < kBand; ++i) {
      const int64_t k = min(top + i, size - 1);
      rest[i] /= rows[i][k];
      for (int below = i + 1; below < kBand; ++below) rest[below] -= rows[below][k] * rest[i];
    }
    for (int i = 0; i < kBand; ++i) {
      if (top + i < size) unknowns[(top + i) * step] = rest[i];
    }
  }
}

}  // namespace

Lowered lower(Context& context, const SolveTriangular& op, const Tensor& result) {
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const Shape& shape = result.shape();
    const int64_t systems = shape[-4] * shape[-3];
    context.launch(solve, {grid_size(ceil_div(systems * shape[-1], kThreads)), kThreads},
                   {memory[op.lower].as<float>(), memory[op.right].as<float>(), memory[result].as<float>(), systems,
                    shape[-2], Divisor(shape[-1])});
  }};
}

}  // namespace nybble::cuda
