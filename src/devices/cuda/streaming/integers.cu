// One token as 16-bit integers, times the weights' codes as they are. That takes half the instructions of decoding.
//
// A product on tensor cores adds up across the four lanes of a row, but each lane's unit has scales of its own. So the
// input of lane t's unit stands only in columns 2t (its high bytes) and 2t + 1 (its low ones), with zeros in the other
// six. Those two columns' sums are the ones that come back to lane t, which then applies its scales.
#include "devices/cuda/streaming/block.cuh"

namespace nybble::cuda::streaming {
namespace {

/// What one unit of the input was divided by, and the sums of its elements that the weights' offsets multiply.
struct alignas(16) UnitFacts {
  float scale;
  float sum;
  std::array<float, 2> half_sums;
};

struct IntegerMethod {
  using Formats = formats::All;
  using Source = OneToken;

  /// Starts fetching the format's codebook, if it has one.
  __device__ static void prepare(const Share& share, const Source& /*source*/) {
    if (share.job.inputs_at == 0) return;
    const uint8_t* codebook = nullptr;
    int bytes = 0;
    with_packed_format<Formats>(share.stream.format, [&]<class F>(F /*format*/) {
      if constexpr (F::kFamily == formats::Family::kCodebook)
        codebook = reinterpret_cast<const uint8_t*>(&kByteCodebook<F>), bytes = sizeof kByteCodebook<F>;
    });
    for (int at = lane() * 16; at < bytes; at += kWarp * 16) start_copy(shared_at(at), codebook + at);
    group_copies();
  }

  /// A slice is two halves of 128 bytes, which each hold 16 elements of the eight columns.
  __device__ static void store(const Job& job, const Stream& stream, int /*token*/, int chunk, const Octet& x,
                               float share) {
    // Adding this leaves the rounded number in a float's low 16 bits, plus 128, which makes both its bytes signed.
    constexpr float kRounder = 0x1.8p23F + 128;
    constexpr float kLargest = 32512;
    const float scale = fmaxf(across_lanes<4>(largest_magnitude(x), Max{}) * (1 / kLargest), 0x1p-126F);
    const float factor = __fdividef(1, scale);
    std::array<uint32_t, 4> pairs;  // The low bytes of two elements, then their high ones.
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      pairs[i] = __byte_perm(__float_as_uint(x[2 * i] * factor + kRounder),
                             __float_as_uint(x[2 * i + 1] * factor + kRounder), 0x5140);
    }
    const uint32_t lows = stream.is_interleaved ? 0x5140 : 0x5410;
    const uint32_t highs = lows + 0x2222;
    const int octet = lane() % 4;
    auto* to = shared_at<uint2>(job.inputs_at + chunk * kChunk * 2 + lane() / 16 * 256 + octet / 2 * 128 +
                                lane() / 4 % 4 * 32) +
               octet % 2;
    to[0] = {__byte_perm(pairs[0], pairs[1], highs), __byte_perm(pairs[2], pairs[3], highs)};
    to[2] = {__byte_perm(pairs[0], pairs[1], lows) ^ 0x80808080, __byte_perm(pairs[2], pairs[3], lows) ^ 0x80808080};

    const float half = share * across_lanes<2>(x[0] + x[1] + (x[2] + x[3]) + (x[4] + x[5] + (x[6] + x[7])), Sum{});
    const float other = __shfl_xor_sync(kAllLanes, half, 2);
    if (octet == 0)
      shared_at<UnitFacts>(job.scales_at)[chunk * (kChunk / kUnit) + lane() / 4] = {
          scale * share, half + other, {half, other}};
  }

  template <class F>
  class Multiplier {
   public:
    __device__ Multiplier(const Job& job, int /*tokens*/) : job_(job) {}

    __device__ void begin(int /*strip*/, int first_tile) {
      inputs_ = shared_at<uint4>(job_.inputs_at + first_tile * Tile<F>::kDepth * 2) + lane() / 4;
      facts_ = shared_at<UnitFacts>(job_.scales_at) + first_tile * (Tile<F>::kDepth / kUnit) + lane() % 4;
      totals_ = {};
    }

    __device__ __forceinline__ void add(const std::byte* tile) {
      const TileReader<F> reader(tile, {});
      unrolled<Tile<F>::kSlices>([&]<int slice>() {
        if (lane() / 8 == lane() % 4) x_ = {inputs_[slice * 16], inputs_[slice * 16 + 8]};
        const UnitFacts facts = facts_[slice * 4];
        unrolled<kUnit / F::kGroup>([&]<int group>() {
          add_group<slice, group * F::kGroup>(reader, facts.scale,
                                              F::kGroup == kUnit ? facts.sum : facts.half_sums[group]);
        });
      });
      inputs_ += Tile<F>::kSlices * 16;
      facts_ += Tile<F>::kSlices * 4;
    }

    __device__ void end(float* partial) const {
#pragma unroll
      for (int row = 0; row < 2; ++row) {
        const float total = across_lanes<4>(totals_[row], Sum{});
        if (lane() % 4 == 0) partial[lane() / 4 + row * 8] = total;
      }
    }

   private:
    template <int slice, int first>
    __device__ __forceinline__ void add_group(const TileReader<F>& reader, float scale, float sum) {
      std::array<int, 4> dots{};
      unrolled<F::kGroup / 8>([&]<int i>() {
        constexpr int kAt = first + 8 * i;
        const uint2 upper = reader.template bytes<2 * slice, kAt>();
        const uint2 lower = reader.template bytes<2 * slice + 1, kAt>();
        const uint4& x = x_[kAt / 16];
        multiply_add(dots, {upper.x, lower.x, upper.y, lower.y}, kAt % 16 == 0 ? x.x : x.z, kAt % 16 == 0 ? x.y : x.w);
      });
      unrolled<2>([&]<int row>() {
        float dot = static_cast<float>(dots[2 * row] * 256 + dots[2 * row + 1]) * (scale * F::kStep);
        if constexpr (kByteZero<F> != 0) dot -= sum * kByteZero<F>;
        totals_[row] += reader.template step<2 * slice + row, first>() * dot;
        if constexpr (formats::kHasMin<F>) totals_[row] += reader.template offset<2 * slice + row, first>() * sum;
      });
    }

    const Job& job_;
    std::array<uint4, 2> x_{};
    const uint4* inputs_ = nullptr;
    const UnitFacts* facts_ = nullptr;
    std::array<float, 2> totals_{};
  };
};

static_assert(kIntegerScaleBytes == kChunk / kUnit * sizeof(UnitFacts));

// The register limit leaves room for attention's blocks beside this one, so that they too can start early.
__global__ void __maxnreg__(64) project_integers(const __grid_constant__ Job job) { project<IntegerMethod>(job); }

}  // namespace

void launch_integers(const Context& context, const Grid& grid, const Job& job) {
  context.launch(project_integers, grid, job);
}

}  // namespace nybble::cuda::streaming
