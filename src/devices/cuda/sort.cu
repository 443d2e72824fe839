// argsort and top_k. Blocks sort pieces of each row in shared memory, and pairs of sorted runs are then merged until
// one is left. A run keeps only as many ranks as the result needs, so a top_k's merges have little to do. A top_k of
// few does not sort its pieces either: it sifts long ones, and picks from short rows one at a time.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/sort.h"

namespace nybble::cuda {
namespace {

/// Two ranks for each thread of the largest block.
constexpr int kLongestPiece = 2048;
constexpr int kFewestThreads = 128;
constexpr int kMergeThreads = 256;
constexpr int kSiftThreads = 256;
constexpr int kSiftedByAThread = 32;
constexpr int kMostSifted = 64;
constexpr int kLongestPicked = 8 * kWarp;
/// After every real rank. It fills up a run that is short.
constexpr uint64_t kPadding = ~uint64_t{0};

/// Sorted ranks [rows, count, length]; or, when a row has only one run, the result's indices.
struct Runs {
  int64_t count;
  int64_t length;
  std::byte* data = nullptr;

  __device__ void put(int64_t run, int64_t place, uint64_t rank) const {
    if (place >= length) return;
    if (count == 1) {
      reinterpret_cast<uint32_t*>(data)[run * length + place] = static_cast<uint32_t>(rank);
    } else {
      reinterpret_cast<uint64_t*>(data)[run * length + place] = rank;
    }
  }

  Runs merged(int64_t most) const { return {ceil_div(count, 2), std::min(2 * length, most)}; }
};

struct PieceJob {
  const float* x;
  int64_t rows;
  int64_t width;
  int piece;  ///< A power of two. A block takes several short pieces.
  Divisor pieces;
  bool descending;
  Runs to;
};

// A bitonic network in which each thread compares one pair at each stage.
__global__ void __launch_bounds__(kLongestPiece / 2) sort_pieces(const __grid_constant__ PieceJob job) {
  __shared__ std::array<uint64_t, kLongestPiece> ranks;
  const int own = 2 * threadIdx.x;
  const int place = own & (job.piece - 1);
  const int64_t run = 2 * thread_number() >> (__ffs(job.piece) - 1);
  const auto [row, piece] = divide(run, job.pieces);
  begin_kernel();
  for (int i = 0; i < 2; ++i) {
    const int64_t column = piece * job.piece + place + i;
    ranks[own + i] = row < job.rows && column < job.width
                         ? Sort::rank(job.x[row * job.width + column], static_cast<uint32_t>(column), job.descending)
                         : kPadding;
  }
  for (int size = 2; size <= job.piece; size *= 2) {
    for (int distance = size / 2; distance > 0; distance /= 2) {
      // At short distances a warp keeps to its own 64 ranks.
      (distance >= kWarp) && (size > 2 * kWarp) ? __syncthreads() : __syncwarp();
      const int low = own - (threadIdx.x & (distance - 1));
      const uint64_t first = ranks[low];
      const uint64_t second = ranks[low + distance];
      if ((first > second) != (size == job.piece || (low & size) == 0)) continue;
      ranks[low] = second;
      ranks[low + distance] = first;
    }
  }
  __syncwarp();
  for (int i = 0; i < 2 && row < job.rows; ++i) job.to.put(run, place + i, ranks[own + i]);
}

/// The reverse of `sort_key`. Keys that no number has give NaN.
__device__ float value_of(uint32_t key) { return __uint_as_float(key >> 31 == 1 ? key << 1 >> 1 : 0 - max(key, 1U)); }

// A thread holds some of a piece. If `count` threads' best ranks pass a bar, so do the piece's best `count`, and at
// most those threads' other ranks do. The few that pass are then placed by counting.
__global__ void __launch_bounds__(kSiftThreads) sift_pieces(const __grid_constant__ PieceJob job) {
  __shared__ std::array<uint64_t, kMostSifted * kSiftedByAThread> passed;
  __shared__ int passed_count;
  const auto [row, piece] = divide(blockIdx.x, job.pieces);
  const auto first = static_cast<uint32_t>(piece * job.piece + threadIdx.x);
  const auto left = static_cast<int>(job.width - first);
  const float* from = job.x + row * job.width + first;
  if (threadIdx.x == 0) passed_count = 0;
  begin_kernel();
  std::array<float, kSiftedByAThread> values;
#pragma unroll
  for (int i = 0; i < kSiftedByAThread; ++i) values[i] = i * kSiftThreads < left ? from[i * kSiftThreads] : -INFINITY;
  // Ranks take many instructions, so floats are compared wherever that is enough.
  float greatest = values[0];
  int where = 0;
#pragma unroll
  for (int i = 1; i < kSiftedByAThread; ++i) {
    if (!(values[i] <= greatest) && greatest == greatest) greatest = values[i], where = i;
  }
  const uint64_t best = left > 0 ? Sort::rank(greatest, first + where * kSiftThreads, true) : kPadding;

  uint64_t bar = kPadding;
  for (uint64_t bit = uint64_t{1} << 63; bit > 0; bit /= 2) {
    const int passing = __syncthreads_count(best <= bar - bit);
    if (passing >= job.to.length) bar -= bit;
    if (passing == job.to.length) break;
  }
  const float least = value_of(~static_cast<uint32_t>(bar >> 32));
#pragma unroll
  for (int i = 0; i < kSiftedByAThread; ++i) {
    if (values[i] < least || i * kSiftThreads >= left) continue;
    if (const uint64_t rank = Sort::rank(values[i], first + i * kSiftThreads, true); rank <= bar)
      passed[atomicAdd(&passed_count, 1)] = rank;
  }
  __syncthreads();
  for (int i = threadIdx.x; i < max(passed_count, kMostSifted); i += kSiftThreads) {
    const uint64_t rank = i < passed_count ? passed[i] : kPadding;
    int place = i < passed_count ? 0 : i;
    for (int j = 0; i < passed_count && j < passed_count; ++j) place += passed[j] < rank ? 1 : 0;
    job.to.put(blockIdx.x, place, rank);
  }
}

// A warp takes a row. Each lane sorts a run of it, and the best of the lanes' first elements goes next. Of equal ones
// that is the lowest lane's, so keys are enough.
template <int per_lane>
__global__ void __launch_bounds__(kFewestThreads) pick_from_rows(const __grid_constant__ PieceJob job) {
  const int64_t row = thread_number() / kWarp;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const float* from = job.x + row * job.width + lane * per_lane;
  const int left = static_cast<int>(job.width) - lane * per_lane;
  begin_kernel();
  if (row >= job.rows) return;
  std::array<uint32_t, per_lane> keys;  // No number has the key zero.
  std::array<int, per_lane> columns;
#pragma unroll
  for (int i = 0; i < per_lane; ++i) {
    keys[i] = i < left ? sort_key(from[i]) : 0;
    columns[i] = lane * per_lane + i;
  }
#pragma unroll
  for (int round = 0; round < per_lane; ++round) {
#pragma unroll
    for (int i = round % 2; i + 1 < per_lane; i += 2) {
      if (keys[i] < keys[i + 1]) std::swap(keys[i], keys[i + 1]), std::swap(columns[i], columns[i + 1]);
    }
  }
  int* to = reinterpret_cast<int*>(job.to.data) + row * job.to.length;
  for (int place = 0; place < static_cast<int>(job.to.length); ++place) {
    const bool is_best = keys[0] == __reduce_max_sync(kAllLanes, keys[0]);
    const unsigned earlier = __ballot_sync(kAllLanes, is_best) & ((1U << lane) - 1);
    if (!is_best || earlier != 0) continue;
    to[place] = columns[0];
#pragma unroll
    for (int i = 0; i + 1 < per_lane; ++i) keys[i] = keys[i + 1], columns[i] = columns[i + 1];
    keys.back() = 0;
  }
}

struct MergeJob {
  int64_t rows;
  Divisor length;
  Divisor slots;  ///< A row's runs, and one of padding if their number is odd.
  Runs from;
  Runs to;
};

// A thread places one rank: at its own place, plus the number of those in the other run that come before it.
__global__ void __launch_bounds__(kMergeThreads) merge_runs(const __grid_constant__ MergeJob job) {
  const auto [slot, place] = divide(thread_number(), job.length);
  const auto [row, run] = divide(slot, job.slots);
  const auto* ranks = reinterpret_cast<const uint64_t*>(job.from.data) + row * job.from.count * job.from.length;
  begin_kernel();
  if (row >= job.rows) return;
  const uint64_t rank = run < job.from.count ? ranks[run * job.from.length + place] : kPadding;
  const uint64_t* others = ranks + (run ^ 1) * job.from.length;
  int64_t low = 0;
  int64_t high = (run ^ 1) < job.from.count ? job.from.length : 0;
  // Only padding can be equal, and the first run's goes first.
  if (run % 2 == 1 && rank == kPadding) low = high;
  while (low < high) {
    const int64_t middle = (low + high) / 2;
    others[middle] < rank ? low = middle + 1 : high = middle;
  }
  job.to.put(slot / 2, place + low, rank);
}

}  // namespace

Lowered lower(Context& context, const Sort& op, const Tensor& result) {
  const int64_t rows = op.x.shape().rows();
  const int64_t width = op.x.shape()[-1];
  const bool picks = op.descending && op.count <= kWarp && width <= kLongestPicked;
  const bool sifts = op.descending && op.count <= kMostSifted && width > kLongestPicked;
  const int piece = sifts ? kSiftThreads * kSiftedByAThread
                          : static_cast<int>(std::bit_ceil<uint64_t>(std::clamp<int64_t>(width, 2, kLongestPiece)));
  const Runs first{ceil_div(width, piece), std::min<int64_t>(op.count, piece)};
  int64_t buffer_bytes = 0;
  for (Runs runs = first; runs.count > 1; runs = runs.merged(op.count))
    buffer_bytes = std::max<int64_t>(buffer_bytes, rows * runs.count * runs.length * sizeof(uint64_t));

  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    // The runs go back and forth between two buffers.
    auto place = [&, turn = 0](Runs runs) mutable {
      runs.data = runs.count == 1 ? memory[result].data : scratch + turn++ % 2 * buffer_bytes;
      return runs;
    };
    Runs runs = place(first);
    const PieceJob pieces{memory[op.x].as<float>(), rows, width, piece, Divisor(runs.count), op.descending, runs};
    if (picks) {
      context.launch(width <= 4 * kWarp ? pick_from_rows<4> : pick_from_rows<kLongestPicked / kWarp>,
                     {grid_size(ceil_div(rows * kWarp, kFewestThreads)), kFewestThreads}, pieces);
    } else if (sifts) {
      context.launch(sift_pieces, {grid_size(rows * runs.count), kSiftThreads}, pieces);
    } else {
      const int threads = std::max(piece / 2, kFewestThreads);
      context.launch(sort_pieces, {grid_size(ceil_div(rows * runs.count * piece / 2, threads)), threads}, pieces);
    }
    while (runs.count > 1) {
      const MergeJob job{rows, Divisor(runs.length), Divisor(round_up(runs.count, 2)), runs,
                         place(runs.merged(op.count))};
      const int64_t ranks = rows * job.slots.value * runs.length;
      context.launch(merge_runs, {grid_size(ceil_div(ranks, kMergeThreads)), kMergeThreads}, job);
      runs = job.to;
    }
  };
  return Kernel{launch, 2 * buffer_bytes};
}

}  // namespace nybble::cuda
