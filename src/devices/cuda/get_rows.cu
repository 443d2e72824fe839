// get_rows, and conversions from block formats, which take every row in turn.
#include "devices/cuda/get_rows.h"

#include "devices/cuda/lower.h"
#include "devices/cuda/packed_row.cuh"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/rows.h"

namespace nybble::cuda {
namespace {

// Enough loads in flight to reach the memory's rate.
constexpr int kHeld = 16;
// So many weights share the reading of their scales, and are stored together.
constexpr int kRun = 4;
// Whole blocks and tiles of every format.
constexpr int kStretch = 256;
constexpr int kStretchRuns = kStretch / kRun;

struct Gather {
  Sweep sweep;
  Operand table;    ///< Broadcast.
  Matrix packed;    ///< The table, if it is packed.
  Operand indices;  ///< If absent, every row in turn.
  Operand result;
  Fault* fault;
};

/// Turns the index of a row of the result into that of the table. False, and the run fails, if there is no such row.
__device__ __forceinline__ bool choose(const Gather& job, RowIndex& at) {
  if (!job.indices) return true;
  at[2] = load_index(job.indices.type, job.indices.row(0, at[0], at[1]) + at[2] * job.indices.strides[3]);
  return check_index(job.fault, "get_rows", at[2], job.table.sizes[2]);
}

/// Items keep their bits, but for floats, which are converted from the table's type to the result's.
template <class Item>
__global__ void __launch_bounds__(Sweep::kThreads) gather_plain(const __grid_constant__ Gather job) {
  const Sweeper<kHeld> self(job.sweep);
  std::byte* to = row_of(job.result, self.at);
  RowIndex at = self.at;
  begin_kernel();
  if (self.is_idle || !choose(job, at)) return;
  const std::byte* from = row_of(job.table, at);
  if constexpr (std::is_same_v<Item, float>) {
    self.store_numbers(self.load_numbers(job.table.type, from, job.table.strides[3]), job.result.type, to,
                       job.result.strides[3]);
  } else {
    self.store(self.load<Item>(from, job.table.strides[3]), to);
  }
}

/// One copy of this serves every format's kernel.
__device__ __noinline__ void store_run(float4 run, Type type, std::byte* to, int64_t stride, int count) {
  Share<kRun>(0, count, 0, 1, true).store_numbers({run.x, run.y, run.z, run.w}, type, to, stride);
}

// Neighbouring threads decode neighbouring runs. A thread's runs have the same place in their stretches, so it works
// out only once where their bits lie.
template <class F, bool is_packed>
__global__ void __launch_bounds__(Sweep::kThreads) gather_blocks(const __grid_constant__ Gather job) {
  const auto [row, thread] = divide(thread_number(), job.sweep.threads_a_row);
  RowIndex at = index_of(job.sweep.rows, row);
  std::byte* to = row_of(job.result, at);
  begin_kernel();
  if (row >= job.sweep.rows.count || !choose(job, at)) return;
  const auto from = [&](int64_t stretch) {
    const Axes& sizes = job.table.sizes;
    const auto along = [&](int axis) { return sizes[axis] == 1 ? 0 : at[axis]; };
    if constexpr (is_packed) {
      return PackedRow<F>(job.packed, (along(0) * sizes[1] + along(1)) * sizes[2] + at[2],
                          stretch * (kStretch / Tile<F>::kDepth));
    } else {
      return FileRow<F>{row_of(job.table, at) + stretch * (kStretch / F::kWeights * F::kBytes)};
    }
  };
  const int64_t stride = job.result.strides[3];
  const bool takes_runs =
      job.result.type == Type::F32 && stride == 4 && (reinterpret_cast<uintptr_t>(to) | job.sweep.width * 4) % 16 == 0;
  const unsigned place = static_cast<unsigned>(thread) % kStretchRuns * kRun;
  const int64_t step = ceil_div(job.sweep.threads_a_row.value, kStretchRuns);
#pragma unroll 1
  for (int64_t stretch = thread / kStretchRuns; stretch * kStretch + place < job.sweep.width; stretch += step) {
    const int64_t k = stretch * kStretch + place;
    const auto [a, b, c, d] = weights_from<F, kRun>(from(stretch), place);
    if (takes_runs) {
      *reinterpret_cast<float4*>(to + k * sizeof(float)) = {a, b, c, d};
    } else {
      store_run({a, b, c, d}, job.result.type, to + k * stride, stride,
                static_cast<int>(min(job.sweep.width - k, int64_t{kRun})));
    }
  }
}

void launch_gather(const Context& context, const Operand& table, const Operand& indices, const Operand& result) {
  const auto launch = [&](void (*kernel)(Gather), const Sweep& sweep) {
    context.launch(kernel, sweep.grid(),
                   Gather{sweep, table.broadcast(), Matrix(table), indices, result, context.fault()});
  };
  const Sweep plain(result.sizes, kHeld, true);
  // A few rows are soonest done with a thread for each run.
  const int64_t runs = ceil_div(plain.width, kRun);
  const int64_t runs_a_thread = result.rows() < context.multiprocessors() ? 1 : 8;
  Sweep decoded = plain;
  decoded.threads_a_row = Divisor(std::min(runs, round_up(ceil_div(runs, runs_a_thread), kStretchRuns)));
  if (table.layout == Layout::kPacked) {
    formats::with_format<PackedFormats>(table.type,
                                        [&]<class F>(F /*format*/) { launch(gather_blocks<F, true>, decoded); });
  } else if (is_quantized(table.type)) {
    formats::with_format<formats::All>(table.type,
                                       [&]<class F>(F /*format*/) { launch(gather_blocks<F, false>, decoded); });
  } else if (is_float(table.type)) {
    launch(gather_plain<float>, plain);
  } else {
    constexpr std::array kByWidth = {gather_plain<int8_t>, gather_plain<int16_t>, gather_plain<int32_t>,
                                     gather_plain<int64_t>};
    launch(kByWidth[std::countr_zero(static_cast<unsigned>(info(table.type).block_bytes))], plain);
  }
}

}  // namespace

void decode_rows(const Context& context, const Operand& from, const Operand& to) {
  launch_gather(context, from, {}, to);
}

Lowered lower(Context& context, const GetRows& op, const Tensor& result) {
  if (op.table.type() == Type::F64) return std::nullopt;
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    launch_gather(context, memory[op.table], memory[op.indices], memory[result]);
  }};
}

int compiled_architecture() {
  cudaFuncAttributes attributes{};
  if (cudaFuncGetAttributes(&attributes, gather_plain<float>) != cudaSuccess) cudaGetLastError();
  return attributes.ptxVersion;
}

}  // namespace nybble::cuda
