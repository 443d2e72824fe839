// Copies that keep every bit, and conversions that F32 is too narrow for.
#include "devices/cuda/moves.cuh"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 4;
/// A tile's side: rows of two-byte elements then fill a line of the cache.
constexpr int kTile = 64;
constexpr int kTileThreads = 256;

struct CopyJob {
  Sweep sweep;
  Operand source;
  Destination destination;
};

template <class Item>
__global__ void __launch_bounds__(Sweep::kThreads) copy_items(const __grid_constant__ CopyJob job) {
  const Sweeper<kHeld> self(job.sweep);
  const Operand& to = job.destination.rows;
  begin_kernel();
  if (self.is_idle) return;
  self.store(self.load<Item>(row_of(job.source, self.at), job.source.strides[3]), row_of(to, self.at), to.strides[3]);
}

struct TransposeJob {
  Rows tiles;  ///< Each row of tiles.
  Divisor across;
  Operand source;  ///< Contiguous along axis 2, where the result is so along axis 3.
  Operand result;
};

// A block reads a tile along the source's fast axis and writes it along the result's.
template <class Item>
__global__ void __launch_bounds__(kTileThreads) transpose(const __grid_constant__ TransposeJob job) {
  // One word of padding puts a column in different banks.
  __shared__ std::array<std::array<Item, kTile + 4 / sizeof(Item)>, kTile> tile;
  constexpr int kLines = kTileThreads / kTile;
  const Division place = divide(blockIdx.x, job.across);
  RowIndex at = index_of(job.tiles, place.quotient);
  at[2] *= kTile;
  const int64_t column = place.remainder * kTile;
  const int rows = static_cast<int>(min(job.result.sizes[2] - at[2], int64_t{kTile}));
  const int columns = static_cast<int>(min(job.result.sizes[3] - column, int64_t{kTile}));
  const int lane = threadIdx.x % kTile;
  const int line = threadIdx.x / kTile;
  const std::byte* from = row_of(job.source, at) + (column + line) * job.source.strides[3] + lane * sizeof(Item);
  std::byte* to = row_of(job.result, at) + line * job.result.strides[2] + (column + lane) * sizeof(Item);
  begin_kernel();
  std::array<Item, kTile / kLines> items{};
#pragma unroll
  for (int i = 0; i < kTile / kLines; ++i, from += kLines * job.source.strides[3]) {
    if (lane < rows && line + i * kLines < columns) items[i] = *reinterpret_cast<const Item*>(from);
  }
#pragma unroll
  for (int i = 0; i < kTile / kLines; ++i) tile[line + i * kLines][lane] = items[i];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < kTile / kLines; ++i, to += kLines * job.result.strides[2]) {
    if (lane < columns && line + i * kLines < rows) *reinterpret_cast<Item*>(to) = tile[lane][line + i * kLines];
  }
}

/// Tells whether the copy is one that turns the fast axis, and so has been launched.
bool try_transpose(const Context& context, Operand from, Operand to, int element) {
  // Thinner than this, a tile is mostly empty, and the plain copy's reads stay in the cache anyway.
  constexpr int kThinnest = 8;
  if ((element != 2 && element != 4) || to.strides[3] != element || from.strides[3] <= element) return false;
  const auto fast = std::find(from.strides.begin(), from.strides.end(), element) - from.strides.begin();
  if (fast == kMaxRank || std::min(to.sizes[fast], to.sizes[3]) < kThinnest) return false;
  for (Operand* operand : {&from, &to}) {
    std::swap(operand->sizes[fast], operand->sizes[2]);
    std::swap(operand->strides[fast], operand->strides[2]);
  }
  const TransposeJob job{Rows({to.sizes[0], to.sizes[1], ceil_div(to.sizes[2], kTile), 1}),
                         Divisor(ceil_div(to.sizes[3], kTile)), from, to};
  context.launch(element == 2 ? transpose<uint16_t> : transpose<uint32_t>,
                 {grid_size(job.tiles.count * job.across.value), kTileThreads}, job);
  return true;
}

/// Counts contiguous rows in the widest items that their alignment allows, and gives that width.
int widen_items(Operand& from, Operand& to, int element) {
  if (from.strides[3] != element || to.strides[3] != element) return element;
  const int64_t row_bytes = to.sizes[3] * element;
  int64_t bits = row_bytes | sizeof(uint4);
  for (const Operand* operand : {&from, &to})
    bits |= reinterpret_cast<intptr_t>(operand->data) | operand->strides[0] | operand->strides[1] | operand->strides[2];
  const int item = static_cast<int>(bits & -bits);
  from.sizes[3] = to.sizes[3] = row_bytes / item;
  from.strides[3] = to.strides[3] = item;
  return item;
}

__device__ double load_plain(Type type, const std::byte* from) {
  switch (type) {
    case Type::F64: return *reinterpret_cast<const double*>(from);
    case Type::I8: return *reinterpret_cast<const int8_t*>(from);
    case Type::I16: return *reinterpret_cast<const int16_t*>(from);
    case Type::I32:
    case Type::I64: return static_cast<double>(load_index(type, from));
    default: return load_number(type, from);
  }
}

/// Integers round toward zero and saturate, and NaN becomes zero.
__device__ void store_plain(Type type, std::byte* to, double value) {
  const int64_t whole = value == value ? __double2ll_rz(value) : 0;
  switch (type) {
    case Type::F64: *reinterpret_cast<double*>(to) = value; break;
    case Type::I8: *reinterpret_cast<int8_t*>(to) = std::clamp<int64_t>(whole, INT8_MIN, INT8_MAX); break;
    case Type::I16: *reinterpret_cast<int16_t*>(to) = std::clamp<int64_t>(whole, INT16_MIN, INT16_MAX); break;
    case Type::I32: *reinterpret_cast<int32_t*>(to) = std::clamp<int64_t>(whole, INT32_MIN, INT32_MAX); break;
    case Type::I64: *reinterpret_cast<int64_t*>(to) = whole; break;
    default: store_number(type, to, static_cast<float>(value));
  }
}

__global__ void __launch_bounds__(Sweep::kThreads) convert(const __grid_constant__ CopyJob job) {
  const Sweeper<kHeld> self(job.sweep);
  const Operand& result = job.destination.rows;
  begin_kernel();
  std::byte* to = self.is_idle ? nullptr : row_of(job.destination, self.at);
  if (to == nullptr) return;
  const std::byte* from = row_of(job.source, self.at);
  std::array<double, kHeld> values{};
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (self.has(i)) values[i] = load_plain(job.source.type, from + self.column(i) * job.source.strides[3]);
  }
#pragma unroll
  for (int i = 0; i < kHeld; ++i) {
    if (self.has(i)) store_plain(result.type, to + self.column(i) * result.strides[3], values[i]);
  }
}

}  // namespace

void copy_bits(const Context& context, Operand from, Operand to) {
  int element = info(to.type).block_bytes;
  if (is_quantized(to.type)) {
    from.sizes[3] = to.sizes[3] = byte_size(to.type, to.sizes[3]);
    from.strides[3] = to.strides[3] = element = 1;
    from.type = to.type = Type::I8;
  }
  simplify_axes(std::array{&to, &from});
  if (try_transpose(context, from, to, element)) return;
  constexpr std::array kByWidth = {copy_items<uint8_t>, copy_items<uint16_t>, copy_items<uint32_t>, copy_items<uint2>,
                                   copy_items<uint4>};
  const int item = widen_items(from, to, element);
  const CopyJob job{Sweep(to.sizes, kHeld, false), from, {to}};
  context.launch(kByWidth[std::countr_zero(static_cast<unsigned>(item))], job.sweep.grid(), job);
}

void convert_plain(const Context& context, const Operand& from, const Destination& to) {
  const CopyJob job{Sweep(from.sizes, kHeld, false), from, to};
  context.launch(convert, job.sweep.grid(), job);
}

}  // namespace nybble::cuda
