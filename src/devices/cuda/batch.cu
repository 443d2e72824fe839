// A block multiplies eight strips, one for each warp, by one group of tokens over one split of the depth. Tiles and
// activations arrive together in stages, and a warp uses each slice that it decodes for all the tokens.
#include "devices/cuda/batch.h"

#include <algorithm>
#include <cstdlib>

#include "devices/cuda/fragments.cuh"

namespace nybble::cuda {
namespace {

constexpr int kWarps = 8;
constexpr int kThreads = kWarps * kWarp;
constexpr int kStages = 3;
constexpr int kMostOctets = 8;  // Tensor cores take tokens eight at a time.
// Fewer tiles than this in a split would leave the stages mostly empty.
constexpr int kLeastSplitTiles = 2;

constexpr int token_bytes(const Matrix& matrix) { return matrix.slices * kSlice * 2; }
constexpr int stage_bytes(const Matrix& matrix, int group_size) {
  return kWarps * matrix.tile_bytes + group_size * token_bytes(matrix);
}

int64_t shared_bytes(const Batch& batch) {
  int most = 0;
  for (const Batch::Part& part : std::span(batch.parts).first(batch.part_count))
    most = std::max(most, stage_bytes(part.matrix, batch.group_size));
  return int64_t{kStages} * most;
}

/// A matrix of a stack may start inside a strip, and then reaches into one more.
int blocks_for(const Batch::Part& part) {
  const bool straddles = part.rows != part.matrix.rows && part.rows % kStripRows != 0;
  return static_cast<int>(ceil_div(ceil_div(part.rows, kStripRows) + (straddles ? 1 : 0), kWarps));
}

__global__ void __launch_bounds__(kThreads, 2) multiply_batch(const __grid_constant__ Batch job) {
  __shared__ std::array<int, 8 * kMostOctets> tokens;
  allow_next_kernel();
  if (job.groups != nullptr) wait_for_inputs();
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int row_blocks = static_cast<int>(gridDim.x) / job.group_count;
  const int block = static_cast<int>(blockIdx.x) % row_blocks;
  const int group_index = static_cast<int>(blockIdx.x) / row_blocks;
  const int first_token = group_index * job.group_size;
  const Group group = job.groups != nullptr
                          ? job.groups[group_index]
                          : Group{0, first_token, min(job.group_size, static_cast<int>(job.tokens) - first_token)};
  if (group.count == 0) return;
  if (const int i = static_cast<int>(threadIdx.x); i < group.count)
    tokens[i] = job.order != nullptr ? job.order[group.first + i] : group.first + i;

  int part_index = 0;
  while (part_index + 1 < job.part_count && block >= job.parts[part_index + 1].first_block) ++part_index;
  const Batch::Part& part = job.parts[part_index];
  const Matrix& matrix = part.matrix;
  const int64_t first_row = group.matrix * part.rows;
  const int64_t strip = first_row / kStripRows + (block - part.first_block) * kWarps + warp;
  const bool has_rows = strip * kStripRows < first_row + part.rows;
  const int begin = matrix.across * static_cast<int>(blockIdx.y) / job.out.splits;
  const int end = matrix.across * static_cast<int>(blockIdx.y + 1) / job.out.splits;

  const auto weights_at = [&](int stage) {
    return shared_memory() + stage * stage_bytes(matrix, job.group_size) + warp * matrix.tile_bytes;
  };
  const auto inputs_at = [&](int stage) {
    return shared_memory() + stage * stage_bytes(matrix, job.group_size) + kWarps * matrix.tile_bytes;
  };
  const auto fetch_weights = [&](int stage, int tile) {
    const std::byte* from = matrix.tile(strip, tile);
    for (int at = lane * 16; has_rows && tile < end && at < matrix.tile_bytes; at += kWarp * 16)
      start_copy(weights_at(stage) + at, from + at);
  };
  // Odd tokens swap the halves of each 128 bytes, so that the two that a quarter of a warp reads use different banks.
  const auto fetch_inputs = [&](int stage, int tile) {
    for (int i = warp; tile < end && lane * 16 < token_bytes(matrix) && i < group.count; i += kWarps) {
      const int64_t row = job.tokens_an_input == 1 ? tokens[i] : tokens[i] / job.tokens_an_input;
      start_copy(inputs_at(stage) + i * token_bytes(matrix) + (lane * 16 ^ i % 2 * 64),
                 job.x.rows + row * job.x.width * 2 + tile * token_bytes(matrix) + lane * 16);
    }
    group_copies();
  };

  const int g = lane / 4;
  std::array<int, 2> exponents{};
  if (has_rows)
    exponents = {matrix.exponents()[strip * kStripRows + g], matrix.exponents()[strip * kStripRows + g + 8]};
  for (int stage = 0; stage < kStages - 1; ++stage) fetch_weights(stage, begin + stage);
  __syncthreads();
  wait_for_inputs();
  for (int stage = 0; stage < kStages - 1; ++stage) fetch_inputs(stage, begin + stage);

  std::array<Sums, kMostOctets> sums{};
  for (int tile = begin, stage = 0; tile < end; ++tile, stage = (stage + 1) % kStages) {
    wait_for_copies<kStages - 2>();
    __syncthreads();
    fetch_weights((stage + kStages - 1) % kStages, tile + kStages - 1);
    fetch_inputs((stage + kStages - 1) % kStages, tile + kStages - 1);
    if (!has_rows) continue;
    // Only the decoding depends on the format, so the rest is compiled once.
    for (int slice = 0; slice < matrix.slices; ++slice) {
      const Slice weights = decode_slice(matrix.format, weights_at(stage), exponents, slice);
      const std::byte* x = inputs_at(stage) + g * token_bytes(matrix) + slice * kSlice * 2 + lane % 4 * 16;
#pragma unroll
      for (int pair = 0; pair < kMostOctets; pair += 2) {
        if (pair * 8 >= group.count) break;
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          const int octet = pair + i % 2;
          multiply_piece(sums[octet], weights, i / 2,
                         *reinterpret_cast<const uint4*>(x + octet * 8 * token_bytes(matrix) + (i / 2 ^ g % 2) * 64));
        }
      }
    }
  }

#pragma unroll
  for (int i = 0; i < 2 * kMostOctets; ++i) {
    const int entry = i / 2 * 8 + lane % 4 * 2 + i % 2;
    if (entry >= group.count) break;
    const int token = tokens[entry];
    const float scale = job.x.scales[job.tokens_an_input == 1 ? token : token / job.tokens_an_input];
    float* to = job.out.sums + (blockIdx.y * job.tokens + token) * job.out.columns + part.first_column;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      const int64_t row = strip * kStripRows + g + 8 * half - first_row;
      if (row >= 0 && row < part.rows) to[row] = sums[i / 2][2 * half + i % 2] * scale * power_of_two(exponents[half]);
    }
  }
}

Batch batch_of(const Context& context, const BoundProjection& projection) {
  Batch batch{.tokens = projection.prologue.tokens};
  int across = std::numeric_limits<int>::max();
  for (const Branch& branch : projection.used()) {
    for (const Matrix& matrix : std::span(branch.matrices).first(branch.products())) {
      batch.add(matrix, matrix.strips() * kStripRows);
      across = std::min(across, matrix.across);
    }
  }
  batch.choose_group_size(context, ceil_div(batch.tokens, ceil_div(batch.tokens, 8 * kMostOctets)));
  batch.group_count = static_cast<int>(ceil_div(batch.tokens, batch.group_size));
  const int room = context.multiprocessors() * (2 * (shared_bytes(batch) + 2048) <= context.shared_limit() ? 2 : 1);
  batch.out.splits = std::max(std::min(room / (batch.row_blocks() * batch.group_count), across / kLeastSplitTiles), 1);
  return batch;
}

}  // namespace

void Batch::add(const Matrix& matrix, int64_t rows) {
  const Part part{matrix, rows, out.columns, row_blocks()};
  parts[part_count++] = part;
  out.columns += rows;
}

int Batch::row_blocks() const {
  return part_count == 0 ? 0 : parts[part_count - 1].first_block + blocks_for(parts[part_count - 1]);
}

void Batch::choose_group_size(const Context& context, int64_t wanted) {
  group_size = static_cast<int>(std::min<int64_t>(round_up(wanted, 16), 8 * kMostOctets));
  while (group_size > 16 && shared_bytes(*this) + 1024 > context.shared_limit()) group_size -= 16;
}

void run_batch(const Context& context, const Batch& batch) {
  const dim3 blocks(grid_size(int64_t{batch.row_blocks()} * batch.group_count), batch.out.splits);
  context.launch(multiply_batch, {blocks, kThreads, shared_bytes(batch)}, batch);
}

Kernel lower_batch(Context& context, const Projection& op) {
  const BoundProjection sizes = bind(context, op);
  const int64_t halves_bytes = Halves::bytes(sizes.prologue);
  const Products products = batch_of(context, sizes).out;
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    const BoundProjection projection = bind(context, op, &memory);
    Batch batch = batch_of(context, projection);
    batch.x = Halves(projection.prologue, scratch);
    batch.out.sums = reinterpret_cast<float*>(scratch + halves_bytes);
    run_prologue(context, projection.prologue, batch.x);
    run_batch(context, batch);
    run_epilogues(context, projection, batch.out);
  };
  return {launch, halves_bytes + products.splits * op.tokens() * products.columns * 4};
}

}  // namespace nybble::cuda
