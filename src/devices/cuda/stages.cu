// The prologue and the epilogues as kernels of their own, for when there are too many tokens to do them on the way.
#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.cuh"

namespace nybble::cuda {
namespace {

constexpr int kThreads = 256;

struct Conversion {
  Prologue in;
  Halves out;
};

// A block converts one token. It keeps the first `kept` quads of each thread in registers, and reads any more again.
template <int threads>
__global__ void __launch_bounds__(threads) convert_tokens(const __grid_constant__ Conversion job) {
  constexpr int kKept = 4;
  begin_kernel();
  const Prologue& in = job.in;
  const float* row = in.x + int64_t{blockIdx.x} * in.width;
  const int first = static_cast<int>(threadIdx.x) * 4;
  std::array<Quad, kKept> kept;
#pragma unroll
  for (int i = 0; i < kKept; ++i) kept[i] = load_quad(row, first + i * threads * 4, in.width);
  const auto for_each_quad = [&](const auto& action) {
#pragma unroll
    for (int i = 0; i < kKept; ++i) {
      if (first + i * threads * 4 < job.out.width) action(first + i * threads * 4, kept[i]);
    }
    for (int at = first + kKept * threads * 4; at < job.out.width; at += threads * 4)
      action(at, load_quad(row, at, in.width));
  };
  const auto mean_of = [&](const auto& term) {
    float sum = 0;
    for_each_quad([&](int at, const Quad& x) {
#pragma unroll
      for (int i = 0; i < 4; ++i) sum += at + i < in.width ? term(x[i]) : 0;
    });
    return across_block(sum, Sum{}) / static_cast<float>(in.width);
  };

  const float mean = in.centers ? mean_of([](float x) { return x; }) : 0;
  const float factor =
      in.normalizes ? rsqrtf(mean_of([&](float x) { return (x - mean) * (x - mean); }) + in.epsilon) : 1;
  const auto normalized = [&](int at, Quad x) {
    if (!in.normalizes) return x;
    const Quad gain = load_quad(in.gain, at, in.width, 1);
    const Quad bias = load_quad(in.bias, at, in.width);
#pragma unroll
    for (int i = 0; i < 4; ++i) x[i] = at + i < in.width ? (x[i] - mean) * factor * gain[i] + bias[i] : 0;
    return x;
  };

  float largest = 0;
  for_each_quad([&](int at, const Quad& x) { largest = fmaxf(largest, largest_magnitude(normalized(at, x))); });
  const int exponent = half_range_exponent(across_block(largest, Max{}));
  if (threadIdx.x == 0) job.out.scales[blockIdx.x] = power_of_two(exponent);
  for_each_quad([&](int at, const Quad& x) {
    std::byte* to = job.out.rows + (blockIdx.x * job.out.width + in_fragment_order(at)) * 2;
    *reinterpret_cast<uint2*>(to) = to_halves(normalized(at, x), inverse_power_of_two(exponent));
  });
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
  begin_kernel();
  const int64_t token = blockIdx.x / job.first_blocks.back();
  const unsigned block = blockIdx.x % job.first_blocks.back();
  const int index = (block >= job.first_blocks[1]) + (block >= job.first_blocks[2]);
  const Branch& branch = job.branches[index];
  const int64_t first = (int64_t{block - job.first_blocks[index]} * kThreads + threadIdx.x) * 4;
  if (first >= branch.epilogue.outputs) return;

  const Products& products = job.products;
  const auto product = [&](int which) {
    const Matrix& matrix = branch.matrices[which];
    const float* sums = products.sums + token * products.columns + job.first_columns[index] +
                        which * matrix.strips() * kStripRows + first;
    Quad y{};
#pragma unroll 4
    for (int split = 0; split < products.splits; ++split) {
      const float4 part = *reinterpret_cast<const float4*>(sums + split * job.tokens * products.columns);
      y = {y[0] + part.x, y[1] + part.y, y[2] + part.z, y[3] + part.w};
    }
    if (products.token_scales == nullptr) return y;
    const uint32_t exponents = *reinterpret_cast<const uint32_t*>(matrix.exponents() + first);
#pragma unroll
    for (int i = 0; i < 4; ++i) y[i] = y[i] * products.token_scales[token] * power_of_two(exponents >> 8 * i & 0xff);
    return y;
  };
  const Finisher finish(branch.epilogue, token, first);
  finish(branch.epilogue, product(0), branch.epilogue.is_gated ? product(1) : Quad{});
}

}  // namespace

void run_prologue(const Context& context, const Prologue& prologue, const Halves& halves) {
  const unsigned blocks = grid_size(prologue.tokens);
  if (halves.width <= 16 * kThreads) {
    context.launch(convert_tokens<kThreads>, {blocks, kThreads}, {prologue, halves});
  } else {
    context.launch(convert_tokens<4 * kThreads>, {blocks, 4 * kThreads}, {prologue, halves});
  }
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
