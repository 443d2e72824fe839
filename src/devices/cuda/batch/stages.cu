// The prologue and the epilogues as kernels of their own, for when there are too many tokens to do them on the way.
#include "devices/cuda/batch/batch.h"
#include "devices/cuda/stages.cuh"
#include "devices/cuda/warpgroup.cuh"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;
constexpr int kMostThreads = 1024;

struct Conversion {
  Prologue in;
  Halves out;
  Scatter scatter;
};

/// Where element `i` of a panel's octet comes from: lane t multiplies pair t, and holds the weights from 32t on.
__device__ int source_of(int octet, int i) { return octet / 16 * kSlice + octet % 16 * 2 + i / 2 * kUnit + i % 2; }

/// Elements past the row's end, and all of a row that is absent, are `otherwise`.
__device__ Octet load_octet(const float* row, int octet, int size, float otherwise = 0) {
  Octet x;
  if (row != nullptr && source_of(octet, 7) < size && reinterpret_cast<uintptr_t>(row) % 8 == 0) {
#pragma unroll
    for (int i = 0; i < 8; i += 2) {
      const float2 two = *reinterpret_cast<const float2*>(row + source_of(octet, i));
      x[i] = two.x, x[i + 1] = two.y;
    }
    return x;
  }
#pragma unroll
  for (int i = 0; i < 8; ++i)
    x[i] = row != nullptr && source_of(octet, i) < size ? row[source_of(octet, i)] : otherwise;
  return x;
}

// A block converts one token. Each thread keeps its first octets in registers, and reads any more again.
template <int kept_count>
__global__ void __launch_bounds__(kept_count <= 2 ? kMostThreads : kThreads)
    convert_tokens(const __grid_constant__ Conversion job) {
  begin_kernel();
  const Prologue& in = job.in;
  const float* row = in.x + int64_t{blockIdx.x} * in.width;
  const int own = static_cast<int>(threadIdx.x);
  const int threads = static_cast<int>(blockDim.x);
  const int octets = job.out.slices * kSlice / 8;
  std::array<Octet, kept_count> kept;
#pragma unroll
  for (int i = 0; i < kept_count; ++i) kept[i] = load_octet(row, own + i * threads, in.width);
  const auto for_each_octet = [&](const auto& prepare, const auto& action) {
#pragma unroll
    for (int i = 0; i < kept_count; ++i) {
      if (own + i * threads < octets) action(own + i * threads, kept[i]);
    }
#pragma unroll 1
    for (int octet = own + kept_count * threads; octet < octets; octet += threads)
      action(octet, prepare(octet, load_octet(row, octet, in.width)));
  };
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_each_octet([](int /*octet*/, const Octet& x) { return x; },
                   [&](int octet, const Octet& x) {
#pragma unroll
                     for (int i = 0; i < 8; ++i) sum += source_of(octet, i) < in.width ? term(x[i]) : 0;
                   });
    return across_block(sum, Sum{}) / static_cast<float>(in.width);
  };

  const float mean = in.centers ? mean_of([](float x) { return x; }) : 0;
  const float factor =
      in.normalizes ? rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + in.epsilon) : 1;
  const auto normalized = [&](int octet, Octet x) {
    if (!in.normalizes) return x;
    const Octet gain = load_octet(in.gain, octet, in.width, 1);
    const Octet bias = in.bias != nullptr ? load_octet(in.bias, octet, in.width) : Octet{};
#pragma unroll
    for (int i = 0; i < 8; ++i) x[i] = source_of(octet, i) < in.width ? (x[i] - mean) * factor * gain[i] + bias[i] : 0;
    return x;
  };
#pragma unroll
  for (int i = 0; i < kept_count; ++i) kept[i] = normalized(own + i * threads, kept[i]);

  float largest = 0;
  for_each_octet(normalized, [&](int /*octet*/, const Octet& x) { largest = fmaxf(largest, largest_magnitude(x)); });
  const int exponent = half_range_exponent(across_block(largest, Max{}));
  const int size = job.out.group_size;
  for (int copy = blockIdx.x * job.scatter.copies; copy < (blockIdx.x + 1) * job.scatter.copies; ++copy) {
    const int place = job.scatter.places != nullptr ? job.scatter.places[copy] : copy;
    if (place < 0) continue;
    if (own == 0) job.out.scales[place] = power_of_two(exponent);
    const int entry = place % size;
    std::byte* eight = job.out.panels + (int64_t{place - entry} * job.out.slices + entry / 8 * 8) * Halves::kTokenBytes;
    for_each_octet(normalized, [&](int octet, const Octet& x) {
      *reinterpret_cast<uint4*>(eight + octet / 16 * size * Halves::kTokenBytes +
                                octet_offset(8, entry % 8, octet % 16)) = to_halves(x, inverse_power_of_two(exponent));
    });
  }
}

struct Endings {
  std::array<Branch, Projection::kMaxBranches> branches;
  std::array<int64_t, Projection::kMaxBranches> first_columns;
  std::array<unsigned, Projection::kMaxBranches + 1> first_blocks;  ///< Within a token's.
  Products products;
  int64_t tokens;
};

// A thread finishes four outputs of one token.
__global__ void __launch_bounds__(kThreads) finish_products(const __grid_constant__ Endings job) {
  allow_next_kernel();
  const int64_t token = blockIdx.x / job.first_blocks.back();
  const unsigned block = blockIdx.x % job.first_blocks.back();
  const int index = (block >= job.first_blocks[1]) + (block >= job.first_blocks[2]);
  const Branch& branch = job.branches[index];
  const int64_t first = (int64_t{block - job.first_blocks[index]} * kThreads + threadIdx.x) * 4;
  if (first >= branch.epilogue.outputs) return;
  Finisher<1> finisher(branch.epilogue, first);
  wait_for_inputs();

  const Products& products = job.products;
  const auto product = [&](int which) {
    const Matrix& matrix = branch.matrices[which];
    const float* sums = products.sums + token * products.columns + job.first_columns[index] +
                        which * matrix.strips() * kStripRows + first;
    Quad y{};
#pragma unroll 8
    for (int split = 0; split < products.splits; ++split) {
      const float4 part = *reinterpret_cast<const float4*>(sums + split * job.tokens * products.columns);
      y = {y[0] + part.x, y[1] + part.y, y[2] + part.z, y[3] + part.w};
    }
    return y;
  };
  finisher.prepare(branch.epilogue, {static_cast<int>(token)});
  finisher.finish(branch.epilogue, {product(0)}, [&] { return std::array<Quad, 1>{product(1)}; });
}

}  // namespace

void run_prologue(const Context& context, const Prologue& prologue, const Halves& halves, const Scatter& scatter) {
  // Few tokens are waited for, so they take as many threads as they can use. Many need several blocks at a time.
  const int needed = round_up(halves.slices * kSlice / 16, kWarp);
  const int threads = std::min(needed, prologue.tokens <= context.multiprocessors() ? kMostThreads : kThreads);
  context.launch(threads >= std::min(needed, kMostThreads) ? convert_tokens<2> : convert_tokens<8>,
                 {grid_size(prologue.tokens), threads}, {prologue, halves, scatter});
}

void run_epilogues(const Context& context, const BoundProjection& projection, const Products& products) {
  Endings job{.branches = projection.branches, .products = products, .tokens = projection.prologue.tokens};
  int64_t column = 0;
  for (size_t i = 0; i < job.branches.size(); ++i) {
    const Branch& branch = job.branches[i];
    job.first_columns[i] = std::exchange(column, column + branch.matrices[0].strips() * branch.products() * kStripRows);
    job.first_blocks[i + 1] = job.first_blocks[i] + grid_size(ceil_div(branch.epilogue.outputs, 4 * kThreads));
  }
  context.launch(finish_products, {grid_size(job.tokens * job.first_blocks.back()), kThreads}, job);
}

}  // namespace nybble::cuda
