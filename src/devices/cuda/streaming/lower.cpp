// Shares out a Projection of a few tokens among the multiprocessors, and lays out their shared memory.
#include <algorithm>
#include <ranges>

#include "devices/cuda/streaming/job.h"

namespace nybble::cuda {
namespace streaming {
namespace {

constexpr int kMostSlots = 8;
// Past this many input elements, converting them in every block takes longer than a kernel of its own would.
constexpr int64_t kMostInputs = 65536;
// A matrix with more strips than this for each multiprocessor takes several waves of blocks.
constexpr int kMostStrips = 128;
// What the rings should hold. The input's loads queue behind their first filling, so larger ones measure slower.
constexpr int kRingBytes = 74 << 10;
// The loads of the kernel before, and those of the input, queue behind the first tiles. So unless one token waits for a
// long stream, these are asked for no faster than a multiprocessor's share of the memory delivers them.
constexpr int kBytesACycle = 15;
// A kernel's own shared memory.
constexpr int kStaticBytes = 512;

/// Gives the blocks nearly equal numbers of weights, and as few as still lets all of them run at once.
int share_out(std::span<const Branch> branches, int multiprocessors, std::span<Stream> streams) {
  const auto blocks_within = [&](int most_strips) {
    int64_t blocks = 0;
    for (size_t i = 0; i < streams.size(); ++i) {
      streams[i].first_block = static_cast<int>(grid_size(blocks));
      if (i >= branches.size()) continue;
      const int64_t strips = branches[i].matrices[0].strips();
      streams[i].strips = static_cast<int>(std::clamp<int64_t>(most_strips / branches[i].products(), 1, strips));
      blocks += ceil_div(strips, streams[i].strips);
    }
    return blocks;
  };
  const int64_t allowed = round_up(blocks_within(kMostStrips), multiprocessors);
  int enough = kMostStrips;
  for (int step = enough / 2; step > 0; step /= 2) {
    if (blocks_within(enough - step) <= allowed) enough -= step;
  }
  return static_cast<int>(grid_size(blocks_within(enough)));
}

/// All that follows from the stream's number of strips.
void lay_out(const Branch& branch, Stream& stream) {
  const Matrix& matrix = branch.matrices[0];
  stream.tiles = matrix.tiles;
  stream.strip_bytes = matrix.strip_bytes();
  if (branch.epilogue.is_gated)
    stream.gap = branch.matrices[1].tiles - matrix.tiles - stream.strips * stream.strip_bytes;
  stream.last_start = static_cast<int>(matrix.strips()) - stream.strips;
  stream.across = matrix.across;
  stream.tile_bytes = matrix.tile_bytes;
  stream.matrix_tiles = stream.strips * matrix.across;
  stream.block_tiles = stream.matrix_tiles * branch.products();
  stream.run = ceil_div(stream.block_tiles, kWorkers);
  stream.format = matrix.format;
  formats::with_format<PackedFormats>(
      matrix.type, [&]<class F>(F /*format*/) { stream.is_interleaved = F::kFamily == formats::Family::kInteger; });
  for (int worker = 0; worker < kWorkers; ++worker) stream.first_strips[worker] = worker * stream.run / matrix.across;
}

int codebook_bytes(const Branch& branch) {
  int bytes = 0;
  formats::with_format<formats::All>(branch.matrices[0].type, [&]<class F>(F /*format*/) {
    if constexpr (F::kFamily == formats::Family::kCodebook) bytes = sizeof F::kCodebook;
  });
  return bytes;
}

bool has_one_format(const Branch& branch) {
  return !branch.epilogue.is_gated || branch.matrices[0].type == branch.matrices[1].type;
}

}  // namespace

std::optional<Launch> plan(const Context& context, const BoundProjection& projection, int multiprocessors,
                           const Experts& experts) {
  const Prologue& in = projection.prologue;
  if (in.tokens > kMostTokens || in.tokens * in.width > kMostInputs ||
      !std::ranges::all_of(projection.used(), has_one_format))
    return std::nullopt;
  const int tokens = static_cast<int>(in.tokens);
  const auto has_blocks = [](const Branch& branch) { return is_quantized(branch.matrices[0].type); };
  const bool has_integers = tokens == 1 && std::ranges::all_of(projection.used(), has_blocks);
  Job job{.chunks = ceil_div(in.width, kChunk), .prologue = in, .branches = projection.branches, .experts = experts};
  const int blocks = share_out(projection.used(), multiprocessors, job.streams);
  const std::span streams = std::span(job.streams).first(projection.branch_count);
  int strips = 0;
  for (size_t i = 0; i < streams.size(); ++i) {
    lay_out(job.branches[i], streams[i]);
    if (experts.role == Role::kOutOf) streams[i].strip_bytes /= experts.used.value;
    strips = std::max(strips, streams[i].block_tiles / streams[i].across);
  }

  int end = 0;
  const auto place = [&](int bytes) { return std::exchange(end, round_up(end + bytes, 128)); };
  if (has_integers) place(std::ranges::max(projection.used() | std::views::transform(codebook_bytes)));
  job.inputs_at = place(tokens * job.token_bytes());
  job.scales_at = place(job.chunks * (has_integers ? kIntegerScaleBytes : kHalfScaleBytes));
  job.squares_at = place(tokens * job.chunks * 4);
  job.partials_at = place((strips + kWorkers) * tokens * kStripRows * 4);
  job.exponents_at = place(strips * kStripRows);
  job.rings_at = end;
  const int room = static_cast<int>(context.shared_limit()) - kStaticBytes - end;
  for (Stream& stream : streams) {
    const int slot_bytes = kWorkers * (stream.tile_bytes + kArrivalBytes);
    if (room < slot_bytes) return std::nullopt;
    const int wanted = experts.role == Role::kInto ? kMostSlots : std::max(kRingBytes / slot_bytes, 2);
    stream.slots = std::min({stream.run, kMostSlots, room / slot_bytes, wanted});
    if (experts.role == Role::kNoExperts && (tokens > 1 || stream.run == stream.slots))
      stream.pace = stream.tile_bytes / kBytesACycle;
    end = std::max(end, job.rings_at + stream.slots * slot_bytes);
  }
  // With more than half of a multiprocessor's shared memory, no two blocks land on the same one.
  end = std::max(end, static_cast<int>(context.shared_limit()) / 2 + 1024);
  return Launch{job, {static_cast<unsigned>(blocks), kThreads, end}, has_integers};
}

}  // namespace streaming

bool is_streamable(const Tensor& x, const std::optional<Norm>& norm) {
  const auto is_in_quads = [](const Tensor& tensor) {
    return !tensor || (tensor.node().offset % 16 == 0 && tensor.shape()[-1] % 4 == 0);
  };
  return is_in_quads(x) && (!norm || (!norm->centered && !norm->bias && is_in_quads(norm->gain)));
}

std::optional<Method> plan_streaming(const Context& context, const BoundProjection& shapes) {
  if (!streaming::plan(context, shapes, context.multiprocessors())) return std::nullopt;
  return Method{[&context](const BoundProjection& projection, Scratch& /*scratch*/) {
    const auto [job, grid, has_integers] = streaming::plan(context, projection, context.multiprocessors()).value();
    (has_integers ? streaming::launch_integers : streaming::launch_halves)(context, grid, job);
  }};
}

}  // namespace nybble::cuda
