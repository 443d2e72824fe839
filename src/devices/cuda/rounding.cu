// Quantizes to the cache formats. A thread rounds one block, exactly as the host does. Its warp moves all 32 blocks
// through shared memory on the way in and out, so that every access to global memory is coalesced.
#include "devices/cuda/moves.cuh"
#include "formats/rounding.h"

namespace nybble::cuda {
namespace {

constexpr int kWarps = 4;
constexpr int kWeights = 32;

struct RoundJob {
  Rows rows;
  Divisor blocks_a_row;
  Operand source;
  Destination destination;
};

struct Stage {
  std::array<const std::byte*, kWarp> sources;
  std::array<std::byte*, kWarp> destinations;  ///< Null for a block that is not written.
  /// Each block's weights, and then its bytes. The padding puts a column in different banks.
  std::array<std::array<float, kWeights + 1>, kWarp> blocks;
};

template <class F>
__global__ void __launch_bounds__(kWarps* kWarp) round_blocks(const __grid_constant__ RoundJob job) {
  __shared__ std::array<Stage, kWarps> stages;
  Stage& stage = stages[threadIdx.x / kWarp];
  const int lane = threadIdx.x % kWarp;
  const auto [row, block] = divide(thread_number(), job.blocks_a_row);
  const bool is_idle = row >= job.rows.count;
  const RowIndex at = index_of(job.rows, is_idle ? 0 : row);
  const int64_t stride = job.source.strides[3];
  begin_kernel();
  std::byte* to = is_idle ? nullptr : row_of(job.destination, at);
  stage.sources[lane] = row_of(job.source, at) + block * kWeights * stride;
  stage.destinations[lane] = to != nullptr ? to + block * F::kBytes : nullptr;
  __syncwarp();

  std::array<float, kWeights> weights;
#pragma unroll
  for (int i = 0; i < kWarp; ++i) weights[i] = *reinterpret_cast<const float*>(stage.sources[i] + lane * stride);
#pragma unroll
  for (int i = 0; i < kWarp; ++i) stage.blocks[i][lane] = weights[i];
  __syncwarp();
#pragma unroll
  for (int i = 0; i < kWeights; ++i) weights[i] = stage.blocks[lane][i];
  formats::round_block<F>(weights.data(), reinterpret_cast<uint8_t*>(stage.blocks[lane].data()));
  __syncwarp();

  constexpr int kHalves = F::kBytes / 2;
#pragma unroll
  for (int i = 0; i < kHalves; ++i) {
    const unsigned flat = i * kWarp + lane;
    if (auto* halves = reinterpret_cast<uint16_t*>(stage.destinations[flat / kHalves]))
      halves[flat % kHalves] = reinterpret_cast<const uint16_t*>(stage.blocks[flat / kHalves].data())[flat % kHalves];
  }
}

}  // namespace

void round_to_blocks(const Context& context, const Operand& from, const Destination& to) {
  const RoundJob job{Rows(from.sizes), Divisor(from.sizes[3] / kWeights), from, to};
  const Grid grid{grid_size(ceil_div(job.rows.count * job.blocks_a_row.value, kWarps * kWarp)), kWarps * kWarp};
  formats::with_format<formats::Rounded>(to.rows.type,
                                         [&]<class F>(F /*format*/) { context.launch(round_blocks<F>, grid, job); });
}

}  // namespace nybble::cuda
