#include "devices/cuda/experts/choose.cuh"
#include "devices/cuda/stages.cuh"

namespace nybble::cuda {
namespace {

constexpr int kScoreThreads = 512;
constexpr int kChoiceWarps = 4;

struct Scoring {
  Prologue in;
  const float* weights;
  int experts;
  float* scores;
};

// A block scores `side` tokens for `side` experts, and its threads share out the width. The first weights are loaded
// while the kernel before is still running.
template <int side>
__global__ void __launch_bounds__(kScoreThreads) score(const __grid_constant__ Scoring job) {
  constexpr int kSums = side * (side + 1);  // For each token, its products and then its squares.
  constexpr int kWarps = kScoreThreads / kWarp;
  auto* of_warps = reinterpret_cast<std::array<float, kSums>*>(shared_memory());
  const Prologue& in = job.in;
  allow_next_kernel();
  std::array<float, kSums> sums{};
  int at = static_cast<int>(threadIdx.x) * 4;
  do {
    const Quad gain = load_quad(in.gain, at, in.width, 1);
    std::array<Quad, side> weights;
#pragma unroll
    for (int i = 0; i < side; ++i)
      weights[i] =
          load_quad(job.weights + int64_t{min(blockIdx.x * side + i, job.experts - 1)} * in.width, at, in.width);
    wait_for_inputs();
#pragma unroll
    for (int i = 0; i < side; ++i) {
      const Quad x = load_quad(in.x + min(int64_t{blockIdx.y * side + i}, in.tokens - 1) * in.width, at, in.width);
#pragma unroll
      for (int j = 0; j < 4 * side; ++j) sums[i * (side + 1) + j / 4] += x[j % 4] * gain[j % 4] * weights[j / 4][j % 4];
      sums[i * (side + 1) + side] += sum_of_squares(x);
    }
  } while ((at += 4 * kScoreThreads) < in.width);
#pragma unroll
  for (int i = 0; i < kSums; ++i) sums[i] = across_lanes(sums[i], Sum{});
  if (threadIdx.x % kWarp == 0) of_warps[threadIdx.x / kWarp] = sums;
  __syncthreads();

  const int64_t token = blockIdx.y * side + threadIdx.x / side;
  const int expert = static_cast<int>(blockIdx.x * side + threadIdx.x % side);
  if (threadIdx.x >= side * side || token >= in.tokens || expert >= job.experts) return;
  float product = 0;
  float squares = 0;
#pragma unroll
  for (int warp = 0; warp < kWarps; ++warp) {
    product += of_warps[warp][threadIdx.x / side * (side + 1) + threadIdx.x % side];
    squares += of_warps[warp][threadIdx.x / side * (side + 1) + side];
  }
  const float factor = in.normalizes ? rsqrtf(__fdividef(squares, static_cast<float>(in.width)) + in.epsilon) : 1;
  job.scores[token * job.experts + expert] = product * factor;
}

struct Choosing {
  Router router;
  int64_t tokens;
  Choice* choices;
};

__global__ void __launch_bounds__(kChoiceWarps* kWarp) choose_all(const __grid_constant__ Choosing job) {
  begin_kernel();
  const int64_t token = thread_number() / kWarp;
  if (token >= job.tokens) return;
  const Choice choice = choose(job.router, token);
  if (threadIdx.x % kWarp < job.router.used) job.choices[token * job.router.used + threadIdx.x % kWarp] = choice;
}

}  // namespace

void score_experts(const Context& context, const Prologue& in, const float* weights, int experts, float* scores) {
  constexpr int kSide = 4;
  const int side = in.tokens <= 2 ? 1 : kSide;
  const dim3 blocks(ceil_div(experts, side), grid_size(ceil_div(in.tokens, side)));
  context.launch(side == 1 ? score<1> : score<kSide>,
                 {blocks, kScoreThreads, kScoreThreads / kWarp * side * (side + 1) * 4},
                 {in, weights, experts, scores});
}

void choose_experts(const Context& context, const Router& router, int64_t tokens, Choice* choices) {
  context.launch(choose_all, {grid_size(ceil_div(tokens, kChoiceWarps)), kChoiceWarps * kWarp},
                 {router, tokens, choices});
}

}  // namespace nybble::cuda
