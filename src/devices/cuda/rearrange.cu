// The rearranging family. Where an element comes from is the sum of a term for its row and a term for its column, and
// those take divisions. So a block works out the terms of a tile's sides once, and its threads then only add them.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/generate.h"
#include "graph/ops/rearrange.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kColumnsEach = 4;
/// Enough to make the terms cheap.
constexpr int kRowsEach = 16;
constexpr int kMostRows = 256;

struct RearrangeJob {
  IndexMap map;
  Operand source;
  std::byte* result;
  uint32_t fill;
  int64_t rows;
  int64_t columns;
  int lanes;  ///< Threads across a tile: a power of two.
  int tile_rows;
  Divisor tiles_across{1};
};

/// The terms of a map that keeps rows.
struct RowTerm {
  int64_t offset;  ///< Or kFill.
  int64_t index;

  __device__ static RowTerm of_row(const RearrangeJob& job, int64_t row) {
    const Axes place = job.map.place_of(row);
    return {job.map.source_offset(place, {}, job.source.strides, 3), place[2]};
  }
  __device__ static RowTerm of_column(const RearrangeJob& job, int64_t column) {
    const int64_t index = job.map.source_index(3, 0, column);
    return {index == IndexMap::kFill ? index : index * job.source.strides[3], column};
  }
  __device__ bool meets(const RowTerm& column, const IndexMap& map) const {
    return (offset | column.offset) >= 0 && column.index >= index + map.lowest && column.index <= index + map.highest;
  }
};

/// The terms of sliding windows.
struct WindowTerm {
  int64_t offset;
  std::array<int32_t, kMaxRank> index;

  __device__ static WindowTerm of_row(const RearrangeJob& job, int64_t row) {
    const Axes place = job.map.place_of(row);
    return along_axes(job, [&](int axis) { return job.map.slides[axis].at(place[axis], 0); });
  }
  __device__ static WindowTerm of_column(const RearrangeJob& job, int64_t column) {
    const Axes tap = job.map.tap_of(column);
    return along_axes(job, [&](int axis) { return tap[axis] * job.map.slides[axis].dilation; });
  }
  __device__ bool meets(const WindowTerm& column, const IndexMap& map) const {
    bool is_inside = true;
    for (int axis = 0; axis < kMaxRank; ++axis)
      is_inside &=
          static_cast<uint32_t>(index[axis] + column.index[axis]) < static_cast<uint32_t>(map.slides[axis].size);
    return is_inside;
  }

  template <class Index>
  __device__ static WindowTerm along_axes(const RearrangeJob& job, const Index& index_on) {
    WindowTerm term{};
#pragma unroll
    for (int axis = 0; axis < kMaxRank; ++axis) {
      term.index[axis] = static_cast<int32_t>(index_on(axis));
      term.offset += term.index[axis] * job.source.strides[axis];
    }
    return term;
  }
};

bool fits_window_terms(const Slide& slide) {
  return std::max({slide.size, slide.padding, slide.at(slide.places - 1, slide.taps - 1) + slide.padding}) <= INT32_MAX;
}

template <class Item, class Term>
__global__ void __launch_bounds__(kThreads) rearrange(const __grid_constant__ RearrangeJob job) {
  __shared__ std::array<Term, kMostRows + kThreads * kColumnsEach> terms;
  const auto [down, across] = divide(blockIdx.x, job.tiles_across);
  const int64_t top = down * job.tile_rows;
  const int64_t left = across * job.lanes * kColumnsEach;
  const int rows = static_cast<int>(min(job.rows - top, int64_t{job.tile_rows}));
  const int columns = static_cast<int>(min(job.columns - left, int64_t{job.lanes} * kColumnsEach));
  for (int i = threadIdx.x; i < rows + columns; i += kThreads)
    terms[i] = i < rows ? Term::of_row(job, top + i) : Term::of_column(job, left + i - rows);
  __syncthreads();
  const int lane = threadIdx.x & (job.lanes - 1);
  std::array<Term, kColumnsEach> own;
  for (int j = 0; j < kColumnsEach; ++j) own[j] = terms[rows + min(lane + j * job.lanes, columns - 1)];
  begin_kernel();

  // Two rows at a time, for more loads in flight.
  const int lines = kThreads / job.lanes;
  for (int row = threadIdx.x / job.lanes; row < rows; row += 2 * lines) {
    std::array<std::array<Item, kColumnsEach>, 2> items;
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      const Term term = terms[min(row + i * lines, rows - 1)];
#pragma unroll
      for (int j = 0; j < kColumnsEach; ++j) {
        const auto* from = reinterpret_cast<const Item*>(job.source.data + term.offset + own[j].offset);
        items[i][j] = term.meets(own[j], job.map) ? *from : static_cast<Item>(job.fill);
      }
    }
#pragma unroll
    for (int i = 0; i < 2; ++i) {
      Item* to = reinterpret_cast<Item*>(job.result) + (top + row + i * lines) * job.columns + left + lane;
#pragma unroll
      for (int j = 0; j < kColumnsEach; ++j) {
        if (row + i * lines < rows && lane + j * job.lanes < columns) to[j * job.lanes] = items[i][j];
      }
    }
  }
}

/// A warp's width, or less if the rows are short, or more if they are few.
int lanes_for(int64_t rows, int64_t columns) {
  const auto ceiling = [](int64_t count) {
    return static_cast<int>(std::bit_ceil<uint64_t>(std::min<int64_t>(count, kThreads)));
  };
  const int useful = std::max(ceiling(ceil_div(columns, kColumnsEach)), std::min(ceiling(columns), 8));
  return std::min(useful, std::max(kWarp, kThreads / ceiling(ceil_div(rows, kRowsEach))));
}

struct GenerateJob {
  Generate op;
  Operand result;
  int64_t count;
};

constexpr int kGenerated = 8;

__global__ void __launch_bounds__(kThreads) generate(const __grid_constant__ GenerateJob job) {
  const Share<kGenerated, int64_t> share(int64_t{blockIdx.x} * kThreads * kGenerated, job.count, threadIdx.x, kThreads,
                                         true);
  const bool is_whole = job.result.type == Type::I32;
  std::array<float, kGenerated> values;
#pragma unroll
  for (int i = 0; i < kGenerated; ++i) {
    const double value = job.op.at(share.column(i));
    values[i] = is_whole ? __int_as_float(value == value ? __double2int_rz(value) : 0) : static_cast<float>(value);
  }
  begin_kernel();
  share.store_numbers(values, is_whole ? Type::F32 : job.result.type, job.result.data, job.result.strides[3]);
}

}  // namespace

Lowered lower(Context& context, const Rearrange& op, const Tensor& result) {
  const bool keeps_rows = op.map.keeps_rows();
  if (!keeps_rows && !std::all_of(op.map.slides.begin(), op.map.slides.end(), fits_window_terms)) return std::nullopt;
  return Kernel{[&context, op, result, keeps_rows](const Memory& memory, std::byte* /*scratch*/) {
    RearrangeJob job{op.map, memory[op.source], memory[result].data, op.fill, op.map.rows(), op.map.columns()};
    job.lanes = lanes_for(job.rows, job.columns);
    job.tile_rows = std::min(kThreads / job.lanes * kRowsEach, kMostRows);
    job.tiles_across = Divisor(ceil_div(job.columns, job.lanes * kColumnsEach));
    const bool is_word = info(result.type()).block_bytes == 4;
    context.launch(keeps_rows ? (is_word ? rearrange<uint32_t, RowTerm> : rearrange<uint16_t, RowTerm>)
                              : (is_word ? rearrange<uint32_t, WindowTerm> : rearrange<uint16_t, WindowTerm>),
                   {grid_size(ceil_div(job.rows, job.tile_rows) * job.tiles_across.value), kThreads}, job);
  }};
}

Lowered lower(Context& context, const Generate& op, const Tensor& result) {
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const int64_t count = result.shape().elements();
    context.launch(generate, {grid_size(ceil_div(count, kThreads * kGenerated)), kThreads},
                   {op, memory[result], count});
  }};
}

}  // namespace nybble::cuda
