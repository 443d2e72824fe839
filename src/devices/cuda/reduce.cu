// Reductions and running sums. A long row is cut into pieces whose results a second launch combines, always in the same
// order: atomic additions would give other bits on every run.
#include "devices/cuda/lower.h"
#include "devices/cuda/sweep.cuh"
#include "graph/ops/reduce.h"
#include "graph/ops/sort.h"

namespace nybble::cuda {
namespace {

constexpr int kHeld = 16;
using Part = Share<kHeld>;
using Values = Part::Items<float>;
using Kind = Reduce::Kind;

struct ReduceJob {
  Teams teams;
  Kind kind;
  const float* x;
  const float* other;
  float factor;
  float least;
  void* of_piece;  ///< If given, each team writes its total here.
  void* result;
};

/// Sums of elements or of their squares.
struct Sums : Sum {
  using Total = float;
  static constexpr Total kNothing = 0;

  __device__ static Total of(const ReduceJob& job, const Part& part, int64_t start) {
    float total = 0;
    for (const float value : part.load<float>(job.x + start)) total += value * (job.kind == Kind::kSum ? 1 : value);
    return total;
  }
  __device__ static void finish(const ReduceJob& job, int64_t row, Total total) {
    const float length = sqrtf(total) < job.least ? job.least : sqrtf(total);
    static_cast<float*>(job.result)[row] = job.kind == Kind::kSum ? total * job.factor : length;
  }
};

struct Matches : Sum {
  using Total = int64_t;
  static constexpr Total kNothing = 0;

  __device__ static Total of(const ReduceJob& job, const Part& part, int64_t start) {
    const auto first = part.load<int32_t>(job.x + start);
    const auto second = part.load<int32_t>(job.other + start);
    int count = 0;
#pragma unroll
    for (int i = 0; i < kHeld; ++i) count += part.has(i) && first[i] == second[i] ? 1 : 0;
    return count;
  }
  __device__ static void finish(const ReduceJob& job, int64_t row, Total total) {
    static_cast<int64_t*>(job.result)[row] = total;
  }
};

struct Argmax {
  using Total = uint64_t;
  static constexpr Total kNothing = ~Total{0};

  __device__ Total operator()(Total a, Total b) const { return a < b ? a : b; }
  __device__ static Total of(const ReduceJob& job, const Part& part, int64_t start) {
    const Values values = part.load<float>(job.x + start);
    float best = values[0];
    int chosen = 0;
#pragma unroll
    for (int i = 1; i < kHeld; ++i) {
      // The order of `sort_key`, in fewer instructions.
      if (!part.has(i) || values[i] <= best || best != best) continue;
      best = values[i];
      chosen = i;
    }
    return part.has(0) ? Sort::rank(best, static_cast<uint32_t>(part.column(chosen)), true) : kNothing;
  }
  __device__ static void finish(const ReduceJob& job, int64_t row, Total total) {
    static_cast<uint32_t*>(job.result)[row] = static_cast<uint32_t>(total);
  }
};

template <class Rule>
__global__ void __launch_bounds__(Teams::kUsualThreads) reduce(const __grid_constant__ ReduceJob job) {
  const Member member(job.teams);
  const Part part = member.share<kHeld>(job.teams.width % 4 == 0);
  begin_kernel();
  const auto total = member.combine(Rule::of(job, part, member.row * job.teams.width), Rule{});
  if (!member.leads()) return;
  if (job.of_piece == nullptr) return Rule::finish(job, member.row, total);
  static_cast<typename Rule::Total*>(job.of_piece)[member.team] = total;
}

/// A block for each row.
template <class Rule>
__global__ void __launch_bounds__(Teams::kMostThreads) reduce_pieces(const __grid_constant__ ReduceJob job) {
  const int64_t pieces = job.teams.pieces.value;
  const auto* totals = static_cast<const typename Rule::Total*>(job.of_piece) + blockIdx.x * pieces;
  begin_kernel();
  typename Rule::Total total = Rule::kNothing;
#pragma unroll 4
  for (int64_t i = threadIdx.x; i < pieces; i += blockDim.x) total = Rule{}(total, totals[i]);
  total = across_block(total, Rule{});
  if (threadIdx.x == 0) Rule::finish(job, blockIdx.x, total);
}

template <class Rule>
void launch_reduce(const Context& context, const ReduceJob& job) {
  context.launch(reduce<Rule>, job.teams.grid(), job);
  if (!job.teams.is_cut()) return;
  const int64_t threads = std::min<int64_t>(round_up(job.teams.pieces.value, kWarp), Teams::kMostThreads);
  context.launch(reduce_pieces<Rule>, {grid_size(job.teams.rows.count), static_cast<int>(threads)}, job);
}

struct ScanJob {
  Teams teams;
  const float* x;
  const float* carries;  ///< For a row in pieces, the running sums of their totals.
  float* result;
};

constexpr int kRounds = kHeld / 4;
using RoundSums = std::array<float, kRounds>;

/// For each round, the sum of the values of the lanes up to this one. The rounds hide each other's latency.
__device__ RoundSums scan_lanes(RoundSums values, int lane) {
#pragma unroll
  for (int distance = 1; distance < kWarp; distance *= 2) {
#pragma unroll
    for (float& value : values) {
      const float before = __shfl_up_sync(kAllLanes, value, distance);
      if (distance <= lane) value += before;
    }
  }
  return values;
}

// A warp takes consecutive elements, in four rounds of a pack for each lane, and then adds the earlier warps' totals.
__global__ void __launch_bounds__(Teams::kMostThreads) scan(const __grid_constant__ ScanJob job) {
  __shared__ std::array<float, kWarp> of_warp;
  const Member member(job.teams, true);
  const int lanes = min(member.threads, kWarp);
  const int lane = member.rank % kWarp;
  const int warp = member.rank / kWarp;
  const Part part(member.begin + warp * kWarp * kHeld, member.end, lane, lanes, true);
  begin_kernel();
  Values values = part.load<float>(job.x + member.row * job.teams.width);
  float carry = member.begin > 0 && !member.is_idle ? job.carries[member.team - 1] : 0;
  RoundSums through;
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    for (int j = 1; j < 4; ++j) values[i + j] += values[i + j - 1];
    through[i / 4] = values[i + 3];
  }
  through = scan_lanes(through, lane);
  float total = 0;
#pragma unroll
  for (int i = 0; i < kHeld; i += 4) {
    const float before = __shfl_up_sync(kAllLanes, through[i / 4], 1);
    for (int j = 0; j < 4; ++j) values[i + j] += lane > 0 ? total + before : total;
    total += __shfl_sync(kAllLanes, through[i / 4], lanes - 1, lanes);
  }
  if (member.threads > kWarp) {
    if (lane == 0) of_warp[warp] = total;
    __syncthreads();
    carry += across_lanes(lane < warp ? of_warp[lane] : 0, Sum{});
  }
  for (float& value : values) value += carry;
  part.store(values, job.result + member.row * job.teams.width);
}

Teams scan_teams(int64_t rows, int64_t width) { return {{1, 1, rows, width}, kHeld, Teams::kMostThreads}; }

int64_t scan_scratch_floats(const Teams& teams) {
  return teams.is_cut() ? teams.count() + scan_scratch_floats(scan_teams(teams.rows.count, teams.pieces.value)) : 0;
}

/// `x` and `result` may be the same.
void launch_scan(const Context& context, const Teams& teams, const float* x, float* result, float* scratch) {
  if (teams.is_cut()) {
    context.launch(reduce<Sums>, teams.grid(), {.teams = teams, .kind = Kind::kSum, .x = x, .of_piece = scratch});
    launch_scan(context, scan_teams(teams.rows.count, teams.pieces.value), scratch, scratch, scratch + teams.count());
  }
  context.launch(scan, teams.grid(), {teams, x, scratch, result});
}

}  // namespace

Lowered lower(Context& context, const Reduce& op, const Tensor& result) {
  const Teams teams(op.x.shape().padded(), kHeld, Teams::kUsualThreads);
  const auto launch = [&context, op, result, teams](const Memory& memory, std::byte* scratch) {
    const ReduceJob job{teams,     op.kind,  memory[op.x].as<float>(),           memory[op.other].as<float>(),
                        op.factor, op.least, teams.is_cut() ? scratch : nullptr, memory[result].data};
    switch (op.kind) {
      case Kind::kArgmax: return launch_reduce<Argmax>(context, job);
      case Kind::kMatches: return launch_reduce<Matches>(context, job);
      default: return launch_reduce<Sums>(context, job);
    }
  };
  return Kernel{launch, teams.is_cut() ? teams.count() * int64_t{sizeof(uint64_t)} : 0};
}

Lowered lower(Context& context, const Scan& op, const Tensor& result) {
  const Teams teams = scan_teams(op.x.shape().rows(), op.x.shape()[-1]);
  const auto launch = [&context, op, result, teams](const Memory& memory, std::byte* scratch) {
    launch_scan(context, teams, memory[op.x].as<float>(), memory[result].as<float>(),
                reinterpret_cast<float*>(scratch));
  };
  return Kernel{launch, scan_scratch_floats(teams) * int64_t{sizeof(float)}};
}

}  // namespace nybble::cuda
