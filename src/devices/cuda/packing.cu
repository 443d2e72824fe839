#include "devices/cuda/packing.h"

#include "devices/cuda/elements.cuh"
#include "devices/cuda/packed_row.cuh"
#include "devices/cuda/ptx.cuh"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;

struct Repacking {
  Matrix matrix;
  Piece piece;

  __device__ std::byte* plain_row(int64_t row) const { return piece.plain + row * piece.weight.strides[2]; }
};

template <class F, class Action>
__device__ void for_each_field(const Action& action) {
  [&]<int... field>(std::integer_sequence<int, field...>) {
    ((formats::field_width<F>(static_cast<Field>(field)) > 0 ? action.template operator()<static_cast<Field>(field)>()
                                                             : void()),
     ...);
  }(std::make_integer_sequence<int, 6>{});
}

/// What a row's exponent has to bring below 2^15: see fragments.cuh.
template <class F>
__device__ float magnitude(const FileRow<F>& read, int64_t k) {
  if constexpr (Tile<F>::kIsFloat) {
    return F::kType == Type::F16 ? 0x1p14F : fabsf(bfloat_to_float(read.template number<Field::kCode>(k)));
  } else {
    const float step = F::scale(read.template number<Field::kScale>(k)) *
                       F::group_scale(read.template number<Field::kGroupScale>(k)) * F::kStep;
    const float offset = formats::kHasMin<F> ? F::min_scale(read.template number<Field::kMinScale>(k)) *
                                                   F::group_min(read.template number<Field::kGroupMin>(k))
                                             : 0;
    return fmaxf(fabsf(step) * 0x1p24F, fabsf(offset) * 2);
  }
}

// A warp finds one row's exponent.
template <class F>
__global__ void find_exponents(const Repacking job) {
  begin_kernel();
  const int64_t row = thread_number() / kWarp;
  if (row >= round_up(job.piece.rows, kStripRows)) return;
  constexpr int kStride = Tile<F>::kIsFloat ? 1 : F::kGroup;
  float largest = 0;
  for (int64_t k = threadIdx.x % kWarp * kStride; row < job.piece.rows && k < job.piece.weight.sizes[3];
       k += kWarp * kStride) {
    largest = fmaxf(largest, magnitude(FileRow<F>{job.plain_row(row)}, k));
  }
  job.matrix.exponents()[job.piece.first_row + row] = half_range_exponent(across_lanes(largest, Max{}));
}

// A warp packs one tile, and each lane its own payload. Past the matrix's edges every number is zero.
template <class F>
__global__ void pack_tiles(const Repacking job) {
  using T = Tile<F>;
  begin_kernel();
  const int64_t strip = thread_number() / kWarp / job.matrix.across;
  const int64_t index = thread_number() / kWarp % job.matrix.across;
  if (strip * kStripRows >= job.piece.rows) return;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  std::byte* tile = job.matrix.tile(job.piece.first_row / kStripRows + strip, index);

  std::array<uint8_t, T::kPayloadBytes> payload{};
#pragma unroll 1
  for (int unit = 0; unit < T::kUnits; ++unit) {
    const int down = lane / 4 + unit % 2 * 8;
    const int across = unit / 2 * kSlice + lane % 4 * kUnit;
    const int64_t row = strip * kStripRows + down;
    for_each_field<F>([&]<Field field>() {
      const auto number = [&](int i) {
        const int64_t k = index * T::kDepth + across + i * T::span(field);
        return row < job.piece.rows && k < job.piece.weight.sizes[3]
                   ? FileRow<F>{job.plain_row(row)}.template number<field>(k)
                   : 0;
      };
      if constexpr (T::is_shared(field)) {
        if (across % F::kScaleSpan == 0)
          reinterpret_cast<uint16_t*>(tile + T::scale_offset(down, across))[field == Field::kMinScale] = number(0);
      }
#pragma unroll 1
      for (int i = 0; i < T::per_unit(field); ++i) T::locate(field, unit, i).write(payload.data(), number(i));
    });
  }
#pragma unroll 1
  for (int byte = 0; byte < T::kPayloadBytes; ++byte)
    tile[T::offset(lane, byte)] = static_cast<std::byte>(payload[byte]);
}

// A thread restores one block, over zeros.
template <class F>
__global__ void unpack_blocks(const Repacking job) {
  begin_kernel();
  const int64_t blocks = job.piece.weight.sizes[3] / F::kWeights;
  const int64_t row = thread_number() / blocks;
  if (row >= job.piece.rows) return;
  const PackedRow<F> read{job.matrix, job.piece.first_row + row};
  auto* block = reinterpret_cast<uint8_t*>(job.piece.plain + thread_number() * F::kBytes);
  for_each_field<F>([&]<Field field>() {
#pragma unroll 1
    for (int i = 0; i < formats::field_count<F>(field); ++i) {
      formats::locate<F>(field, i).write(
          block, read.template number<field>(thread_number() % blocks * F::kWeights + i * Tile<F>::span(field)));
    }
  });
}

Grid grid_for(int64_t threads) { return {grid_size(ceil_div(threads, kThreads)), kThreads}; }

}  // namespace

std::optional<int64_t> packed_bytes(Type type, int64_t rows, int64_t width) {
  const Matrix matrix(type, rows, width);
  return matrix.tile_bytes > 0 ? std::optional(matrix.bytes()) : std::nullopt;
}

void pack(const Context& context, const Piece& piece) {
  const Repacking job{Matrix(piece.weight), piece};
  const int64_t strips = ceil_div(piece.rows, kStripRows);
  formats::with_format<PackedFormats>(piece.weight.type, [&]<class F>(F /*format*/) {
    context.launch(find_exponents<F>, grid_for(strips * kStripRows * kWarp), job);
    context.launch(pack_tiles<F>, grid_for(strips * job.matrix.across * kWarp), job);
  });
}

void unpack(const Context& context, const Piece& piece) {
  const int64_t bytes = piece.rows * piece.weight.strides[2];
  check(cudaMemsetAsync(piece.plain, 0, bytes, context.stream()), "clearing memory");
  formats::with_format<PackedFormats>(piece.weight.type, [&]<class F>(F /*format*/) {
    context.launch(unpack_blocks<F>, grid_for(bytes / F::kBytes), {Matrix(piece.weight), piece});
  });
}

}  // namespace nybble::cuda
