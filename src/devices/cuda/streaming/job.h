// A Projection for a few tokens, laid out in advance: every instruction before a block's first load costs time.
#pragma once

#include "devices/cuda/experts/router.h"
#include "devices/cuda/sweep.h"

namespace nybble::cuda::streaming {

/// A block has this many warps that multiply, and one that finishes their sums.
inline constexpr int kWorkers = 16;
inline constexpr int kThreads = (kWorkers + 1) * 32;
inline constexpr int kMostTokens = 8;
/// A warp converts this many elements of the input at a time. It takes two bytes for each.
inline constexpr int kChunk = 2 * kSlice;
/// A slot of a ring is a tile and then its Arrival.
inline constexpr int kArrivalBytes = 16;

/// How one branch's tiles are shared out. A block's tiles are numbered through its strips of the first matrix, and then
/// through the same strips of the multiplier. Each worker takes a run of them.
struct Stream {
  const std::byte* tiles = nullptr;
  int64_t gap = 0;  ///< From the end of a block's tiles of the first matrix to those of the multiplier.
  int64_t strip_bytes = 0;
  int first_block = 0;
  int strips = 0;
  /// The last block starts here, so that it has as many strips as the others. It drops the sums that they make too.
  int last_start = 0;
  int across = 0;
  int tile_bytes = 0;
  int matrix_tiles = 0;  ///< A block's, of one matrix.
  int block_tiles = 0;
  int run = 0;
  int slots = 0;  ///< In each worker's ring.
  int format = 0;
  bool is_interleaved = false;                   ///< Whether its codes come four at a time in the order 0, 2, 1, 3.
  std::array<uint8_t, kWorkers> first_strips{};  ///< Of each worker's run, within the block.
};

/// For the products of experts. See ChosenExperts.
struct Experts {
  Router router;
  int64_t bytes = 0;  ///< Of one expert's tiles.
  bool gathers = false;
  int inner = 0;               ///< The width of one expert's input,
  Divisor across = Divisor();  ///< and its tiles.
  Divisor used = Divisor();
  Divisor pitch = Divisor();  ///< That width, padded to whole tiles.
};

struct Job {
  std::array<Stream, Projection::kMaxBranches> streams;
  int chunks = 0;  ///< In the padded input.
  // Where the parts of shared memory start.
  int inputs_at = 0;
  int scales_at = 0;
  int squares_at = 0;
  int partials_at = 0;
  int exponents_at = 0;
  int rings_at = 0;
  Prologue prologue;
  std::array<Branch, Projection::kMaxBranches> branches;
  Experts experts;

  /// Tokens lie 64 bytes apart modulo 128, so that the two that a quarter of a warp reads use different banks.
  constexpr int token_bytes() const { return chunks * kChunk * 2 + 64; }
};

struct Launch {
  Job job;
  Grid grid;
  bool has_integers = false;
};

/// Shares a projection out among that many multiprocessors, if it is small enough. `fills_late` tells that the rings
/// are filled only after the input has been read.
std::optional<Launch> plan(const Context& context, const BoundProjection& projection, int multiprocessors,
                           bool fills_late = false);

/// For one token and block formats: integer products.
void launch_integers(const Context& context, const Grid& grid, const Job& job);
void launch_experts(const Context& context, const Grid& grid, const Job& job);
inline constexpr int kIntegerScaleBytes = kChunk / kUnit * 16;  ///< For each chunk.

/// For the rest: weights decoded to F16.
void launch_halves(const Context& context, const Grid& grid, const Job& job);
inline constexpr int kHalfScaleBytes = kMostTokens * 4;

}  // namespace nybble::cuda::streaming
