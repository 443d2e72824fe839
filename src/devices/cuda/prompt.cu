// A Projection for hundreds of tokens or more: its weights are decoded to F16, side by side, and cuBLAS multiplies.
#include <algorithm>
#include <cstdlib>

#include "devices/cuda/blas.h"
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.h"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 128;
// The most scratch for decoded weights. Products of this size already run at cuBLAS's full rate.
const int64_t kMostDecodedBytes = (std::getenv("DECODED") ? std::atoi(std::getenv("DECODED")) : 256) << 20;

struct Decoding {
  Matrix matrix;
  int64_t first_strip;
  int64_t strips;
  std::byte* to;
  int64_t width;  ///< Of a decoded row.
};

// A warp decodes one tile. It reads before it waits, as only the scratch that it writes may still be in use.
template <class F>
__global__ void __launch_bounds__(kThreads) decode_tiles(const __grid_constant__ Decoding job) {
  allow_next_kernel();
  const Matrix& matrix = job.matrix;
  const auto across = static_cast<unsigned>(job.width / Tile<F>::kDepth);
  const auto warp = static_cast<unsigned>(thread_number() / kWarp);
  const int64_t strip = warp / across;
  const int index = static_cast<int>(warp % across);
  if (strip >= job.strips) return;
  const int g = static_cast<int>(threadIdx.x % kWarp / 4);
  const uint8_t* exponents = matrix.exponents() + (job.first_strip + strip) * kStripRows + g;
  std::byte* to = job.to + ((strip * kStripRows + g) * job.width + index * Tile<F>::kDepth) * 2 + threadIdx.x % 4 * 16;
  const auto store = [&](int slice, const Slice& weights) {
    if (slice == 0) wait_for_inputs();
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const Pair* piece = &weights[i / 4][i % 4 * 4];
      *reinterpret_cast<uint4*>(to + i / 4 * 8 * job.width * 2 + slice * kSlice * 2 + i % 4 * 64) = {
          piece[0], piece[1], piece[2], piece[3]};
    }
  };
  if (Tile<F>::kSlices == 1 && index == matrix.across) return store(0, {});  // Rows are padded to two slices.
  for_each_slice<F>(matrix.tile(job.first_strip + strip, index), {exponents[0], exponents[8]}, store);
}

void decode(const Context& context, const Decoding& job) {
  formats::with_format<PackedFormats>(job.matrix.type, [&]<class F>(F /*format*/) {
    context.launch(decode_tiles<F>,
                   {grid_size(ceil_div(job.strips * job.width / Tile<F>::kDepth * kWarp, kThreads)), kThreads}, job);
  });
}

}  // namespace

Kernel lower_prompt(Context& context, const Projection& op) {
  const BoundProjection sizes = bind(context, op);
  const int64_t columns = product_columns(sizes);
  const int64_t halves_bytes = Halves::bytes(sizes.prologue);
  const int64_t strip_bytes = round_up(op.width(), 2 * kSlice) * 2 * kStripRows;
  const int64_t rounds = ceil_div(columns / kStripRows * strip_bytes, kMostDecodedBytes);
  const int64_t round_strips = round_up(ceil_div(columns / kStripRows, rounds), 16);

  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    const BoundProjection projection = bind(context, op, &memory);
    const Halves halves(projection.prologue, scratch);
    std::byte* decoded = scratch + halves_bytes;
    const Products products{reinterpret_cast<float*>(decoded + round_strips * strip_bytes), columns, 1, halves.scales};
    run_prologue(context, projection.prologue, halves);
    for (int64_t begin = 0; begin < columns / kStripRows; begin += round_strips) {
      const int64_t end = std::min(begin + round_strips, columns / kStripRows);
      int64_t start = 0;  // Of the next matrix, in strips.
      for (const Branch& branch : projection.used()) {
        for (const Matrix& matrix : std::span(branch.matrices).first(branch.products())) {
          const int64_t first = std::max(begin, start);
          const int64_t count = std::min(end, start + matrix.strips()) - first;
          if (count > 0)
            decode(context, {matrix, first - start, count, decoded + (first - begin) * strip_bytes, halves.width});
          start += matrix.strips();
        }
      }
      multiply(context, {Type::F16, halves.rows, decoded, products.sums + begin * kStripRows, op.tokens(),
                         (end - begin) * kStripRows, halves.width, columns});
    }
    run_epilogues(context, projection, products);
  };
  return {launch, halves_bytes + round_strips * strip_bytes + op.tokens() * columns * 4};
}

}  // namespace nybble::cuda
