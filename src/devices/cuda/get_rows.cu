#include "devices/cuda/get_rows.h"

#include "devices/cuda/elements.cuh"
#include "devices/cuda/lower.h"
#include "devices/cuda/packed_row.cuh"
#include "graph/ops/rows.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;
// Enough loads in flight to reach the memory's rate.
constexpr int kPerThread = 4;

struct Gather {
  Operand table;    ///< Broadcast.
  Matrix packed;    ///< The table, if it is packed.
  Operand indices;  ///< If absent, every row in turn.
  Operand result;
  Fault* fault;
  int64_t items;  ///< In a row.
  int threads_a_row;
  int per_thread;
};

// A row is cut into pieces, and `threads_a_row` threads move each. `Move` says what an item is and how it moves.
template <class Move>
__global__ void __launch_bounds__(kThreads) gather(const __grid_constant__ Gather job) {
  begin_kernel();
  const Axes& sizes = job.result.sizes;
  const int64_t piece_items = int64_t{job.threads_a_row} * job.per_thread;
  const int64_t pieces = ceil_div(job.items, piece_items);
  const int64_t piece = thread_number() / job.threads_a_row;
  const int64_t row = piece / pieces;
  if (row >= job.result.rows()) return;
  const int64_t i0 = row / sizes[2] / sizes[1];
  const int64_t i1 = row / sizes[2] % sizes[1];
  const int64_t i2 = row % sizes[2];
  int64_t chosen = i2;
  if (job.indices) {
    chosen = load_index(job.indices.type, job.indices.row(0, i0, i1) + i2 * job.indices.strides[3]);
    if (!check_index(job.fault, "get_rows", chosen, job.table.sizes[2])) return;
  }
  const Move move(job, i0, i1, chosen);
  const int64_t first = piece % pieces * piece_items + threadIdx.x % job.threads_a_row;
  const int64_t end = min(job.items, first + piece_items);
  move(job.result.row(i0, i1, i2), first, end);
}

/// Moves items of a row without conversion.
template <class Item>
struct Copy {
  const Gather& job;
  const std::byte* from;

  __device__ Copy(const Gather& gather, int64_t i0, int64_t i1, int64_t row)
      : job(gather), from(job.table.row(i0, i1, row)) {}

  __device__ void operator()(std::byte* to, int64_t first, int64_t end) const {
    const int64_t stride = sizeof(Item) == 16 ? 16 : job.table.strides[3];
    std::array<Item, kPerThread> items;
    for (int i = 0; i < kPerThread; ++i) {
      if (const int64_t k = first + i * job.threads_a_row; k < end)
        items[i] = *reinterpret_cast<const Item*>(from + k * stride);
    }
    for (int i = 0; i < kPerThread; ++i) {
      if (const int64_t k = first + i * job.threads_a_row; k < end) reinterpret_cast<Item*>(to)[k] = items[i];
    }
  }
};

/// Moves elements of a row, which `load(k)` gives.
template <class Load>
__device__ void convert(const Gather& job, std::byte* to, int64_t first, int64_t end, const Load& load) {
#pragma unroll 1
  for (int64_t k = first; k < end; k += job.threads_a_row)
    store_number(job.result.type, to + k * job.result.strides[3], load(k));
}

struct FromFloats : Copy<float> {
  using Copy::Copy;

  __device__ void operator()(std::byte* to, int64_t first, int64_t end) const {
    std::array<float, 4 * kPerThread> values;
    for (int i = 0; i < 4 * kPerThread; ++i) {
      if (const int64_t k = first + i * job.threads_a_row; k < end)
        values[i] = load_number(job.table.type, from + k * job.table.strides[3]);
    }
    for (int i = 0; i < 4 * kPerThread; ++i) {
      if (const int64_t k = first + i * job.threads_a_row; k < end)
        store_number(job.result.type, to + k * job.result.strides[3], values[i]);
    }
  }
};

template <class F>
struct FromBlocks : Copy<float> {
  using Copy::Copy;

  __device__ void operator()(std::byte* to, int64_t first, int64_t end) const {
    convert(job, to, first, end, [&](int64_t k) { return weight_from<F>(FileRow<F>{from}, k); });
  }
};

template <class F>
struct FromTiles {
  const Gather& job;
  PackedRow<F> read;

  __device__ FromTiles(const Gather& gather, int64_t i0, int64_t i1, int64_t row)
      : job(gather),
        read{job.packed,
             (i0 % job.table.sizes[0] * job.table.sizes[1] + i1 % job.table.sizes[1]) * job.table.sizes[2] + row} {}

  __device__ void operator()(std::byte* to, int64_t first, int64_t end) const {
    convert(job, to, first, end, [&](int64_t k) {
      if constexpr (F::kType == Type::F16)
        return half_to_float(read(Field::kCode, k));
      else if constexpr (F::kType == Type::BF16)
        return bfloat_to_float(read(Field::kCode, k));
      else
        return weight_from<F>(read, k);
    });
  }
};

bool moves_in_vectors(const Operand& operand) {
  const int64_t element = info(operand.type).block_bytes;
  const Axes& strides = operand.strides;
  return strides[3] == element && (reinterpret_cast<intptr_t>(operand.data) | strides[0] | strides[1] | strides[2] |
                                   operand.sizes[3] * element) %
                                          16 ==
                                      0;
}

void launch_gather(const Context& context, const Operand& table, const Operand& indices, const Operand& result) {
  Gather job{table.broadcast(), Matrix(table), indices, result, context.fault(), result.sizes[3]};
  const auto launch = [&](void (*kernel)(Gather), int per_thread) {
    job.per_thread = per_thread;
    job.threads_a_row =
        static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(ceil_div(job.items, per_thread), kThreads)));
    const int64_t threads = result.rows() * round_up(ceil_div(job.items, per_thread), job.threads_a_row);
    context.launch(kernel, {grid_size(ceil_div(threads, kThreads)), kThreads}, job);
  };
  // Decoding is slow, so a few rows go to as many threads as there are elements.
  const int decoded = result.rows() < context.multiprocessors() ? 1 : 4 * kPerThread;
  const int element = info(table.type).block_bytes;
  if (table.layout == Layout::kPacked) {
    formats::with_format<PackedFormats>(table.type,
                                        [&]<class F>(F /*format*/) { launch(gather<FromTiles<F>>, decoded); });
  } else if (is_quantized(table.type)) {
    formats::with_format<formats::All>(table.type,
                                       [&]<class F>(F /*format*/) { launch(gather<FromBlocks<F>>, decoded); });
  } else if (table.type == result.type && moves_in_vectors(table) && moves_in_vectors(result)) {
    job.items = job.items * element / 16;
    launch(gather<Copy<uint4>>, kPerThread);
  } else if (is_float(table.type)) {
    launch(gather<FromFloats>, 4 * kPerThread);
  } else {
    launch(element == 8   ? gather<Copy<int64_t>>
           : element == 4 ? gather<Copy<int32_t>>
           : element == 2 ? gather<Copy<int16_t>>
                          : gather<Copy<int8_t>>,
           kPerThread);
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
  if (cudaFuncGetAttributes(&attributes, gather<FromFloats>) != cudaSuccess) cudaGetLastError();
  return attributes.ptxVersion;
}

}  // namespace nybble::cuda
