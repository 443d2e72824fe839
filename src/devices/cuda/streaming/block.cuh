// A whole Projection for up to eight tokens, in one kernel that runs at the rate of the memory.
//
// Each worker warp streams its run of tiles through its own ring in shared memory, and fills the ring before the
// previous kernel has finished. Then the block converts the whole input for itself, which is quicker than waiting for
// another kernel to. One more warp fetches what the epilogue needs while the workers multiply. A `Method` says what the
// input is converted to, and how a tile multiplies it. Its `Source` says where the tiles and the input are.
#pragma once

#include "devices/cuda/fragments.cuh"
#include "devices/cuda/streaming/sources.cuh"

namespace nybble::cuda::streaming {

template <class T = std::byte>
__device__ T* shared_at(int offset) {
  return reinterpret_cast<T*>(shared_memory() + offset);
}

/// What a block has of one branch.
struct Share {
  const Job& job;
  const Stream& stream;
  const Branch& branch;
  int own_strip;  ///< The first that no other block finishes.
  int first_strip;

  __device__ Share(const Job& whole, int index)
      : job(whole),
        stream(job.streams[index]),
        branch(job.branches[index]),
        own_strip((static_cast<int>(blockIdx.x) - stream.first_block) * stream.strips),
        first_strip(min(own_strip, stream.last_start)) {}

  /// Runs are consecutive, so no two pairs of strip and worker have the same sum.
  __device__ float* partial(int strip, int worker, int tokens) const {
    return shared_at<float>(job.partials_at) + (strip + worker) * tokens * kStripRows;
  }
};

template <class Method>
class Worker {
 public:
  using Source = typename Method::Source;

  __device__ Worker(const Share& share, const Source& source, int number)
      : share_(share),
        stream_(share.stream),
        number_(number),
        source_(source),
        first_(number * stream_.run),
        end_(min(first_ + stream_.run, stream_.block_tiles)),
        ring_(share.job.rings_at + number * stream_.slots * (stream_.tile_bytes + kArrivalBytes)) {}

  __device__ void fill_ring() {
    tiles_ =
        stream_.tiles + source_.matrix() * share_.job.experts.bytes + share_.first_strip * share_.stream.strip_bytes;
    const int bytes = stream_.tile_bytes;
    if (lane() < stream_.slots) arrival(ring_ + lane() * (bytes + kArrivalBytes), bytes).initialize();
    Arrival::publish();
    const auto begun = static_cast<unsigned>(clock());
#pragma unroll 1
    for (int i = 0; i < min(stream_.slots, end_ - first_); ++i) {
      if (stream_.pace > 0) {
        while (static_cast<int>(static_cast<unsigned>(clock()) - begun) < (i * kWorkers + number_) * stream_.pace)
          __nanosleep(20);
      }
      fetch(ring_ + i * (bytes + kArrivalBytes), first_ + i, bytes);
    }
  }

  __device__ void convert_input() const {
    const bool normalizes = share_.job.prologue.normalizes;
    if (source_.tokens() == 1) {
      normalizes ? convert<true, 2, 1>() : convert<false, 4, 1>();
    } else if (source_.tokens() <= kMostTokens / 2) {
      normalizes ? convert<true, 1, kMostTokens / 2>() : convert<false, 2, kMostTokens / 2>();
    } else {
      normalizes ? convert<true, 1, kMostTokens>() : convert<false, 1, kMostTokens>();
    }
  }

  /// Leaves a partial sum for each strip that the run touches.
  template <class F>
  __device__ __forceinline__ void multiply() const {
    constexpr int kBytes = Tile<F>::kBytes;
    const int ring_end = ring_ + stream_.slots * (kBytes + kArrivalBytes);
    typename Method::template Multiplier<F> multiplier(share_.job, source_.tokens());
    int slot = ring_;
    int parity = 0;
    for (int tile = first_, strip = stream_.first_strips[number_]; tile < end_; ++strip) {
      multiplier.begin(strip, tile - strip * stream_.across);
#pragma unroll 1
      for (const int end = min(end_, (strip + 1) * stream_.across); tile < end; ++tile) {
        arrival(slot, kBytes).wait(parity);
        multiplier.add(shared_at(slot));
        __syncwarp();
        if (tile + stream_.slots < end_) fetch(slot, tile + stream_.slots, kBytes);
        if (slot += kBytes + kArrivalBytes; slot == ring_end) slot = ring_, parity ^= 1;
      }
      multiplier.end(share_.partial(strip, number_, source_.tokens()));
    }
  }

 private:
  static constexpr int kLaneStride = Source::kQuadGap == 4 ? 8 : 4;

  __device__ static Arrival arrival(int slot, int tile_bytes) { return {shared_address(shared_at(slot + tile_bytes))}; }

  __device__ void fetch(int slot, int tile, int tile_bytes) const {
    int64_t at = int64_t{tile} * tile_bytes + (tile >= stream_.matrix_tiles ? stream_.gap : 0);
    if (source_.gathers()) [[unlikely]]
      at = source_.gathered(tile, tile_bytes);
    arrival(slot, tile_bytes).start(shared_at(slot), tiles_ + at, tile_bytes, true);
  }

  /// Each round of loads costs a trip to the cache, so a warp loads several chunks of all the tokens at once. The
  /// norm's factor commutes with the product, so only its gain is applied here.
  template <bool normalizes, int chunks, int tokens>
  __device__ void convert() const {
    const Job& job = share_.job;
    const Prologue& in = job.prologue;
#pragma unroll 1
    for (int first = number_; first < job.chunks; first += chunks * kWorkers) {
      std::array<std::array<Octet, tokens>, chunks> xs;
      std::array<Octet, chunks> gains;
#pragma unroll
      for (int i = 0; i < chunks; ++i) {
        const int at = (first + i * kWorkers) * kChunk + kLaneStride * lane();
        if (normalizes) gains[i] = load_quads<Source::kQuadGap>(in.gain, at, in.gain != nullptr ? in.width : 0, 1);
#pragma unroll
        for (int token = 0; token < tokens; ++token) xs[i][token] = source_.input(token, at);
      }
#pragma unroll
      for (int i = 0; i < chunks * tokens; ++i) {
        const int chunk = first + i / tokens * kWorkers;
        if (chunk < job.chunks && i % tokens < source_.tokens())
          keep<normalizes>(i % tokens, chunk, xs[i / tokens][i % tokens], gains[i / tokens]);
      }
    }
  }

  template <bool normalizes>
  __device__ __forceinline__ void keep(int token, int chunk, Octet x, const Octet& gain) const {
    const Job& job = share_.job;
    float squares = 0;
#pragma unroll
    for (int i = 0; normalizes && i < 8; ++i) {
      squares += x[i] * x[i];
      x[i] *= gain[i];
    }
    Method::store(job, stream_, token, chunk, x, source_.input_factor(chunk * kChunk + kLaneStride * lane()));
    if (normalizes) squares = across_lanes(squares, Sum{});
    if (normalizes && lane() == 0) shared_at<float>(job.squares_at)[token * job.chunks + chunk] = squares;
  }

  const Share& share_;
  const Stream& stream_;
  int number_;
  const Source& source_;
  const std::byte* tiles_ = nullptr;
  int first_;
  int end_;
  int ring_;
};

/// All that finishing four consecutive outputs of one token takes, but the products.
class Ending {
 public:
  __device__ static int count(const Share& share, int tokens) { return quads(share) * tokens; }

  template <class Source>
  __device__ Ending(const Share& share, const Source& source, int item)
      : token_(item / quads(share)),
        stride_(source.tokens() * kStripRows),
        first_(int64_t{share.own_strip} * kStripRows + item % quads(share) * 4),
        finisher_(share.branch.epilogue, first_) {
    const Stream& stream = share.stream;
    const auto row = static_cast<unsigned>(first_ - int64_t{share.first_strip} * kStripRows);
    if (first_ < share.branch.epilogue.outputs) finisher_.prepare(share.branch.epilogue, {source.result_row(token_)});
#pragma unroll
    for (unsigned i = 0; i < 2; ++i) {
      const unsigned strip = row / kStripRows + i * stream.strips;
      const int first = strip * stream.across / stream.run;
      parts_[i] = share.partial(strip, first, source.tokens()) + token_ * kStripRows + row % kStripRows;
      counts_[i] = i < share.branch.products() ? ((strip + 1) * stream.across - 1) / stream.run - first + 1 : 0;
    }
  }

  __device__ int token() const { return token_; }

  __device__ void operator()(const Epilogue& epilogue, float factor) const {
    if (first_ >= epilogue.outputs) return;
    finisher_.finish(epilogue, {product(parts_[0], counts_[0], factor)},
                     [&] { return std::array<Quad, 1>{product(parts_[1], counts_[1], factor)}; });
  }

 private:
  __device__ static int quads(const Share& share) {
    return (share.first_strip + share.stream.strips - share.own_strip) * kStripRows / 4;
  }

  __device__ Quad product(const float* parts, int count, float factor) const {
    constexpr int kAtOnce = 4;
    Quad sum{};
    int first = 0;
#pragma unroll 1
    do {
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const float4 part =
            first + i < count ? *reinterpret_cast<const float4*>(parts + (first + i) * stride_) : float4{};
        sum = {sum[0] + part.x, sum[1] + part.y, sum[2] + part.z, sum[3] + part.w};
      }
    } while ((first += kAtOnce) < count);
    return {sum[0] * factor, sum[1] * factor, sum[2] * factor, sum[3] * factor};
  }

  int token_;
  int stride_;
  int64_t first_;
  Finisher<1> finisher_;
  std::array<const float*, 2> parts_;
  std::array<int, 2> counts_;
};

/// One warp works out each token's norm factor.
__device__ inline void find_factors(const Job& job, int tokens, float* factors) {
  const Prologue& in = job.prologue;
  for (int token = 0; token < tokens; ++token) {
    float squares = 0;
    for (int chunk = lane(); in.normalizes && chunk < job.chunks; chunk += kWarp)
      squares += shared_at<float>(job.squares_at)[token * job.chunks + chunk];
    squares = across_lanes(squares, Sum{});
    if (lane() == 0)
      factors[token] = in.normalizes ? rsqrtf(__fdividef(squares, static_cast<float>(in.width)) + in.epsilon) : 1;
  }
  __syncwarp();
}

template <class Method>
__device__ __forceinline__ void project(const Job& job) {
  __shared__ std::array<float, kMostTokens> factors;
  allow_next_kernel();
  const int warp = agreed(static_cast<int>(threadIdx.x / kWarp));
  const int block = static_cast<int>(blockIdx.x);
  const Share share(job, (block >= job.streams[1].first_block) + (block >= job.streams[2].first_block));
  const typename Method::Source source(job);
  const int tokens = source.tokens();
  if (tokens == 0) return;
  if (warp == kWorkers) {
    Method::prepare(share, source);
    wait_for_inputs();
    if (source.is_late()) source.choose_matrix();
    wait_for_copies<0>();
    meet(0, kThreads);
    const int count = Ending::count(share, tokens);
    const Ending ending(share, source, min(lane(), count - 1));
    find_factors(job, tokens, factors.data());
    const float factor = factors[ending.token()];
    source.use_spare_time();
    meet(0, kThreads);
    if (lane() < count) ending(share.branch.epilogue, factor);
    return;
  }

  Worker<Method> worker(share, source, warp);
  if (!source.is_late()) worker.fill_ring();
  wait_for_inputs();
  worker.convert_input();
  meet(0, kThreads);
  if (source.is_late()) worker.fill_ring();
  with_packed_format<typename Method::Formats>(share.stream.format,
                                               [&]<class F>(F /*format*/) { worker.template multiply<F>(); });
  meet(0, kThreads);
  for (int item = kWarp + static_cast<int>(threadIdx.x); item < Ending::count(share, tokens);
       item += kWorkers * kWarp) {
    const Ending ending(share, source, item);
    ending(share.branch.epilogue, factors[ending.token()]);
  }
}

}  // namespace nybble::cuda::streaming
