// Up to eight tokens as F16, one in each column of the tensor cores' product with the decoded weights.
#include "devices/cuda/streaming/block.cuh"

namespace nybble::cuda::streaming {
namespace {

struct HalfMethod {
  using Formats = PackedFormats;
  using Source = FewTokens;

  /// Starts fetching the exponents of the block's rows.
  __device__ static void prepare(const Share& share, const Source& source) {
    const int strips = share.stream.strips;
    for (int strip = lane(); strip < strips * share.branch.products(); strip += kWarp) {
      Matrix stack = share.branch.matrices[strip >= strips];
      const int64_t first = source.matrix() * stack.strips() + share.first_strip;
      stack.rows *= share.job.experts.count;
      start_copy(shared_at(share.job.exponents_at + strip * kStripRows),
                 stack.exponents() + (first + strip - (strip >= strips ? strips : 0)) * kStripRows);
    }
    group_copies();
  }

  /// Each chunk of each token is divided by its own power of two, so that no warp waits for another.
  __device__ static void store(const Job& job, const Stream& /*stream*/, int token, int chunk, const Octet& x,
                               float /*share*/) {
    const int exponent =
        half_range_exponent(__uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest_magnitude(x)))));
    const int at = chunk * kChunk + static_cast<int>(in_fragment_order(lane() * 4));
    auto* to = shared_at<uint2>(job.inputs_at + token * job.token_bytes() + at * 2);
    const uint4 halves = to_halves(x, inverse_power_of_two(exponent));
    to[0] = {halves.x, halves.y};
    to[Source::kQuadGap / 4] = {halves.z, halves.w};
    if (lane() == 0) shared_at<float>(job.scales_at)[chunk * kMostTokens + token] = power_of_two(exponent);
  }

  template <class F>
  class Multiplier {
   public:
    __device__ Multiplier(const Job& job, int tokens) : job_(job), tokens_(tokens) {}

    __device__ void begin(int strip, int first_tile) {
      const uint8_t* exponent = shared_at<uint8_t>(job_.exponents_at + strip * kStripRows + g());
      exponents_ = {exponent[0], exponent[8]};
      slice_ = first_tile * Tile<F>::kSlices;
      total_ = {};
    }

    __device__ __forceinline__ void add(const std::byte* tile) {
      const std::byte* halves = shared_at(job_.inputs_at + g() * job_.token_bytes() + t() * 16 + slice_ * kSlice * 2);
      std::array<Sums, 2> sums{};
      for_each_slice<F>(tile, exponents_, [&](int slice, const Slice& weights) {
#pragma unroll
        for (int piece = 0; piece < 4; ++piece) {
          if (g() < tokens_) x_[piece % 2] = *reinterpret_cast<const uint4*>(halves + slice * kSlice * 2 + piece * 64);
          multiply_piece(sums[piece % 2], weights, piece, x_[piece % 2]);
        }
      });
      const auto [even, odd] = shared_at<float2>(job_.scales_at)[slice_ / 2 * kMostTokens / 2 + t()];
#pragma unroll
      for (int i = 0; i < 4; ++i) total_[i] += (sums[0][i] + sums[1][i]) * (i % 2 == 0 ? even : odd);
      slice_ += Tile<F>::kSlices;
    }

    __device__ void end(float* partial) const {
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (const int token = 2 * t() + i % 2; token < tokens_)
          partial[token * kStripRows + g() + i / 2 * 8] = total_[i] * power_of_two(exponents_[i / 2]);
      }
    }

   private:
    __device__ static int g() { return lane() / 4; }
    __device__ static int t() { return lane() % 4; }

    const Job& job_;
    int tokens_;
    std::array<uint4, 2> x_{};  // Lanes of tokens that are absent keep these zeros, and spare the shared memory.
    std::array<int, 2> exponents_{};
    unsigned slice_ = 0;
    Sums total_{};
  };
};

__global__ void __launch_bounds__(kThreads, 1) project_halves(const __grid_constant__ Job job) {
  project<HalfMethod>(job);
}

}  // namespace

void launch_halves(const Context& context, const Grid& grid, const Job& job) {
  context.launch(project_halves, grid, job);
}

}  // namespace nybble::cuda::streaming
