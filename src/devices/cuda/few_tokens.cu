// A whole Projection for up to eight tokens, in one kernel that runs at the rate of the memory.
//
// A block takes a few strips of one branch, and its worker warps share out those strips' tiles in equal runs. Each
// worker streams its run through its own ring in shared memory, and fills the ring before the previous kernel has
// finished. Then the block converts the whole input to F16 for itself, which is quicker than waiting for another kernel
// to. One more warp fetches what the epilogue needs while the workers multiply.
#include <algorithm>
#include <cstdlib>

#include "devices/cuda/fragments.cuh"
#include "devices/cuda/stages.cuh"

namespace nybble::cuda {
namespace {

constexpr int kWorkers = 16;
constexpr int kWarps = kWorkers + 1;
constexpr int kMostTokens = 8;
constexpr int kMostSlots = 8;
// Past this many input elements, converting them in every block takes longer than a kernel of its own would.
constexpr int64_t kMostInputs = 32768;
// A matrix with more strips than this for each multiprocessor takes several waves of blocks.
constexpr int kMostStrips = 64;

int knob(const char* name, int otherwise) {
  const char* v = std::getenv(name);
  return v ? std::atoi(v) : otherwise;
}

struct Share {
  int first_block = 0;
  int strips = 0;  ///< Of each matrix, for each block.
  int slots = 0;   ///< In each worker's ring.
};

struct Job {
  Prologue prologue;
  std::array<Branch, Projection::kMaxBranches> branches;
  std::array<Share, Projection::kMaxBranches> shares;
  int slices;  ///< In the padded input.
  // Where the parts of shared memory start, after the rings.
  int halves_at;
  int slice_facts_at;
  int partials_at;
  int exponents_at;

  /// Tokens lie 64 bytes apart modulo 128, so that the two that a quarter of a warp reads use different banks.
  constexpr int token_bytes() const { return slices * kSlice * 2 + 64; }
};

/// What one slice of one token was divided by, and the sum of its squares before the gain.
struct SliceFacts {
  float scale;
  float squares;
};

struct Shared {
  std::array<std::array<Arrival, kMostSlots>, kWorkers> arrivals;
  std::array<float, kMostTokens> norm_factors;
};

class Block {
 public:
  __device__ Block(const Job& job, int branch, Shared& shared)
      : job_(job),
        branch_(job.branches[branch]),
        share_(job.shares[branch]),
        shared_(shared),
        tokens_(static_cast<int>(job.prologue.tokens)),
        first_strip_((static_cast<int>(blockIdx.x) - share_.first_block) * share_.strips),
        strips_(min(share_.strips, static_cast<int>(matrix().strips()) - first_strip_)),
        run_(ceil_div(tile_count(), kWorkers)),
        first_tile_((warp() - 1) * run_),
        end_tile_(min(first_tile_ + run_, tile_count())) {}

  __device__ static int warp() { return static_cast<int>(threadIdx.x / kWarp); }
  __device__ static int lane() { return static_cast<int>(threadIdx.x % kWarp); }
  __device__ const Matrix& matrix() const { return branch_.matrices[0]; }
  __device__ const Epilogue& epilogue() const { return branch_.epilogue; }

  /// All that needs no earlier kernel. The small load goes first, so that it does not queue behind the rings.
  __device__ void start() const {
    if (warp() == 0) {
      for (int strip = lane(); strip < strips_ * branch_.products(); strip += kWarp) {
        const uint8_t* from = branch_.matrices[strip >= strips_].exponents();
        start_copy(exponents() + strip * kStripRows,
                   from + (first_strip_ + strip - (strip >= strips_ ? strips_ : 0)) * kStripRows);
      }
      group_copies();
      return;
    }
    for (int slot = 0; slot < share_.slots && first_tile_ + slot < end_tile_; ++slot) {
      arrival(slot).initialize();
      fetch(slot, first_tile_ + slot);
    }
  }

  /// A warp converts one slice of one token at a time, scaled by its own power of two so that no warp waits for
  /// another.
  __device__ void convert_input() const {
    constexpr int kAtOnce = 4;
    const Prologue& in = job_.prologue;
    const int count = job_.slices * tokens_;
    for (int first = warp(); first < count; first += kAtOnce * kWarps) {
      std::array<Quad, kAtOnce> xs;
      std::array<Quad, kAtOnce> gains;
      std::array<int, kAtOnce> places;
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int item = first + i * kWarps;
        if (item >= count) break;
        const int slice = tokens_ == 1 ? item : item / tokens_;
        const int token = item - slice * tokens_;
        const int at = slice * kSlice + lane() * 4;
        xs[i] = load_quad(in.x + token * in.width, at, in.width);
        gains[i] = load_quad(in.gain, at, in.width, 1);
        places[i] = token * job_.token_bytes() + static_cast<int>(in_fragment_order(at)) * 2;
      }
#pragma unroll
      for (int i = 0; i < kAtOnce; ++i) {
        const int item = first + i * kWarps;
        if (item >= count) break;
        const float squares = in.normalizes ? across_lanes(sum_of_squares(xs[i]), Sum{}) : 0;
        const Quad x = {xs[i][0] * gains[i][0], xs[i][1] * gains[i][1], xs[i][2] * gains[i][2], xs[i][3] * gains[i][3]};
        const int exponent =
            half_range_exponent(__uint_as_float(__reduce_max_sync(kAllLanes, __float_as_uint(largest_magnitude(x)))));
        *reinterpret_cast<uint2*>(part(job_.halves_at) + places[i]) = to_halves(x, inverse_power_of_two(exponent));
        if (lane() == 0) slice_facts()[item] = {power_of_two(exponent), squares};
      }
    }
    if (warp() == 0) wait_for_copies<0>();
  }

  /// The norm's factor commutes with the product, so it is applied last.
  __device__ void find_norm_factors() const {
    const Prologue& in = job_.prologue;
    for (int token = 0; token < tokens_; ++token) {
      float squares = 0;
      for (int slice = lane(); slice < job_.slices; slice += kWarp)
        squares += slice_facts()[slice * tokens_ + token].squares;
      squares = across_lanes(squares, Sum{});
      if (lane() == 0)
        shared_.norm_factors[token] = in.normalizes ? rsqrtf(squares / static_cast<float>(in.width) + in.epsilon) : 1;
    }
  }

  /// A worker's run of tiles. It leaves a partial sum for each strip that the run touches.
  template <class F>
  __device__ __forceinline__ void multiply() const {
    const int across = matrix().across;
    const int g = lane() / 4;
    const int t = lane() % 4;
    const std::byte* halves = part(job_.halves_at) + g * job_.token_bytes() + t * 16;
    const SliceFacts* even_facts = slice_facts() + min(2 * t, tokens_ - 1);
    const SliceFacts* odd_facts = slice_facts() + min(2 * t + 1, tokens_ - 1);
    std::array<uint4, 4> x{};  // Lanes of tokens that are absent keep these zeros, and spare the shared memory.
    int slot = 0;
    int parity = 0;
    for (int tile = first_tile_, strip = tile / across; tile < end_tile_; ++strip) {
      const std::array<int, 2> row_exponents = {exponents()[strip * kStripRows + g],
                                                exponents()[strip * kStripRows + g + 8]};
      Sums total{};
      for (const int end = min(end_tile_, (strip + 1) * across); tile < end; ++tile) {
        arrival(slot).wait(parity);
        for_each_slice<F>(slot_memory(slot), row_exponents, [&](int within, const Slice& weights) {
          const int slice = (tile - strip * across) * Tile<F>::kSlices + within;
          Sums sums{};
#pragma unroll
          for (int piece = 0; piece < 4; ++piece) {
            if (g < tokens_) x[piece] = *reinterpret_cast<const uint4*>(halves + slice * kSlice * 2 + piece * 64);
            multiply_piece(sums, weights, piece, x[piece]);
          }
          const float even = even_facts[slice * tokens_].scale;
          const float odd = odd_facts[slice * tokens_].scale;
          total = {total[0] + sums[0] * even, total[1] + sums[1] * odd, total[2] + sums[2] * even,
                   total[3] + sums[3] * odd};
        });
        __syncwarp();
        if (tile + share_.slots < end_tile_) fetch(slot, tile + share_.slots);
        if (++slot == share_.slots) slot = 0, parity ^= 1;
      }
#pragma unroll
      for (int i = 0; i < 4; ++i) {
        if (2 * t + i % 2 < tokens_)
          partial(strip, warp() - 1, 2 * t + i % 2)[g + i / 2 * 8] = total[i] * power_of_two(row_exponents[i / 2]);
      }
    }
  }

  /// Four consecutive outputs of one token.
  struct Item {
    int token;
    int row;  ///< Within the block.
  };

  __device__ int items() const { return strips_ * 4 * tokens_; }
  __device__ Item item(int index) const { return {index / (strips_ * 4), index % (strips_ * 4) * 4}; }
  __device__ Finisher finisher(Item item) const {
    return {epilogue(), item.token, int64_t{first_strip_} * kStripRows + item.row};
  }

  /// The workers that hold a part of a strip.
  __device__ int2 holders(int strip) const {
    return {strip * matrix().across / run_, ((strip + 1) * matrix().across - 1) / run_};
  }

  __device__ Quad product(int strip, int2 workers, Item item) const {
    Quad sum{};
    for (int worker = workers.x; worker <= workers.y; ++worker) {
      const float4 part = *reinterpret_cast<const float4*>(partial(strip, worker, item.token) + item.row % kStripRows);
      sum = {sum[0] + part.x, sum[1] + part.y, sum[2] + part.z, sum[3] + part.w};
    }
    const float factor = shared_.norm_factors[item.token];
    return {sum[0] * factor, sum[1] * factor, sum[2] * factor, sum[3] * factor};
  }

  /// All that finishing an item takes, but the products.
  struct Ending {
    Item item;
    std::array<int2, 2> holders;
    Finisher finish;
  };

  __device__ Ending prepare_ending(int index) const {
    const Item chosen = item(index);
    const int strip = chosen.row / kStripRows;
    return {chosen, {holders(strip), holders(strip + strips_)}, finisher(chosen)};
  }

  __device__ void end(const Ending& ending) const {
    const int strip = ending.item.row / kStripRows;
    ending.finish(epilogue(), product(strip, ending.holders[0], ending.item),
                  epilogue().is_gated ? product(strip + strips_, ending.holders[1], ending.item) : Quad{});
  }

 private:
  __device__ int tile_count() const { return strips_ * branch_.products() * matrix().across; }
  __device__ static std::byte* part(int offset) { return shared_memory() + offset; }
  __device__ uint8_t* exponents() const { return reinterpret_cast<uint8_t*>(part(job_.exponents_at)); }
  __device__ SliceFacts* slice_facts() const { return reinterpret_cast<SliceFacts*>(part(job_.slice_facts_at)); }
  __device__ Arrival& arrival(int slot) const { return shared_.arrivals[warp() - 1][slot]; }
  __device__ std::byte* slot_memory(int slot) const {
    return part(((warp() - 1) * share_.slots + slot) * matrix().tile_bytes);
  }

  /// Runs are consecutive, so no two pairs of strip and worker have the same sum.
  __device__ float* partial(int strip, int worker, int token) const {
    return reinterpret_cast<float*>(part(job_.partials_at)) + ((strip + worker) * tokens_ + token) * kStripRows;
  }

  __device__ void fetch(int slot, int tile) const {
    const int per_matrix = strips_ * matrix().across;
    const bool second = tile >= per_matrix;
    arrival(slot).start_stream(slot_memory(slot),
                               branch_.matrices[second].tile(first_strip_, second ? tile - per_matrix : tile),
                               matrix().tile_bytes);
  }

  const Job& job_;
  const Branch& branch_;
  const Share& share_;
  Shared& shared_;
  int tokens_;
  int first_strip_;
  int strips_;
  int run_;
  int first_tile_;
  int end_tile_;
};

// The register limit leaves room for attention's blocks beside this one, so that they too can start early.
#ifndef FEW_REGISTERS
#define FEW_REGISTERS 80
#endif
__global__ void __maxnreg__(FEW_REGISTERS) project_few_tokens(const __grid_constant__ Job job) {
  __shared__ Shared shared;
  const int index = static_cast<int>(blockIdx.x);
  const Block block(job, (index >= job.shares[1].first_block) + (index >= job.shares[2].first_block), shared);
  block.start();
  begin_kernel();
  block.convert_input();
  __syncthreads();

  Block::Ending ending;
  const int thread = static_cast<int>(threadIdx.x);
  if (Block::warp() == 0) {
    if (thread < block.items()) ending = block.prepare_ending(thread);
    block.find_norm_factors();
  } else {
    formats::with_format<PackedFormats>(block.matrix().type, [&]<class F>(F /*format*/) { block.multiply<F>(); });
  }
  __syncthreads();
  for (int item = thread; item < block.items(); item += kWarps * kWarp) {
    if (item >= kWarp) ending = block.prepare_ending(item);
    block.end(ending);
  }
}

struct Launch {
  Job job;
  Grid grid;
};

/// Gives the blocks nearly equal bytes, and as few as still lets all of them run at once.
int share_out(std::span<const Branch> branches, int multiprocessors, std::span<Share> shares) {
  const auto blocks_within = [&](int64_t budget) {
    int64_t blocks = 0;
    for (size_t i = 0; i < shares.size(); ++i) {
      shares[i].first_block = static_cast<int>(blocks);
      if (i >= branches.size()) continue;
      const Matrix& matrix = branches[i].matrices[0];
      const int products = branches[i].products();
      shares[i].strips =
          static_cast<int>(std::clamp<int64_t>(budget / (matrix.strip_bytes() * products), 1, kMostStrips / products));
      blocks += ceil_div(matrix.strips(), shares[i].strips);
    }
    return blocks;
  };
  int64_t enough = int64_t{1} << 40;
  const int64_t allowed = round_up(blocks_within(enough), multiprocessors);
  for (int64_t step = enough / 2; step > 0; step /= 2) {
    if (blocks_within(enough - step) <= allowed) enough -= step;
  }
  return static_cast<int>(grid_size(blocks_within(enough)));
}

std::optional<Launch> plan(const Context& context, const BoundProjection& projection) {
  const Prologue& in = projection.prologue;
  const int tokens = static_cast<int>(in.tokens);
  Job job{in, projection.branches};
  job.slices = round_up(in.width, 2 * kSlice) / kSlice;
  const int blocks = share_out(projection.used(), context.multiprocessors(), job.shares);
  int strips = 0;
  for (int i = 0; i < projection.branch_count; ++i)
    strips = std::max(strips, job.shares[i].strips * job.branches[i].products());

  const std::array sizes = {tokens * job.token_bytes(), round_up<int>(tokens * job.slices * sizeof(SliceFacts), 16),
                            (strips + kWorkers) * tokens * kStripRows * 4, strips * kStripRows};
  const int rest = sizes[0] + sizes[1] + sizes[2] + sizes[3];
  const int room = static_cast<int>(context.shared_limit() - sizeof(Shared)) - 128 - rest;
  int rings = 0;
  for (int i = 0; i < projection.branch_count; ++i) {
    const Matrix& matrix = job.branches[i].matrices[0];
    const int run = ceil_div(job.shares[i].strips * job.branches[i].products() * matrix.across, kWorkers);
    const int slot_bytes = kWorkers * matrix.tile_bytes;
    if (room < slot_bytes) return std::nullopt;
    job.shares[i].slots = std::min(
        {run, kMostSlots, room / slot_bytes, std::max(knob("RING", 150) * 1024 / slot_bytes, knob("MINSLOTS", 2))});
    rings = std::max(rings, job.shares[i].slots * slot_bytes);
  }
  job.halves_at = rings;
  job.slice_facts_at = job.halves_at + sizes[0];
  job.partials_at = job.slice_facts_at + sizes[1];
  job.exponents_at = job.partials_at + sizes[2];
  return Launch{
      job, {static_cast<unsigned>(blocks), kWarps * kWarp, std::max<int64_t>(rings + rest, knob("LEAST", 0) * 1024)}};
}

}  // namespace

std::optional<Kernel> lower_few_tokens(Context& context, const Projection& op) {
  const auto has_one_format = [](const Projection::Branch& branch) {
    return !branch.multiplier.weight || branch.multiplier.weight.type() == branch.linear.weight.type();
  };
  if (op.tokens() > kMostTokens || op.tokens() * op.width() > knob("INPUTS", kMostInputs) ||
      (op.norm && (op.norm->centered || op.norm->bias)) || !std::ranges::all_of(op.branches, has_one_format) ||
      !plan(context, bind(context, op))) {
    return std::nullopt;
  }
  return Kernel{[&context, op](const Memory& memory, std::byte* /*scratch*/) {
    const Launch launch = plan(context, bind(context, op, &memory)).value();
    context.launch(project_few_tokens, launch.grid, launch.job);
  }};
}

}  // namespace nybble::cuda
