// A Projection for a few tokens, laid out in advance: every instruction before a block's first load costs time.
#pragma once

#include "devices/cuda/experts/router.h"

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
  int pace = 0;   ///< The cycles between the first loads of two workers, if they are spread out.
  int format = 0;
  bool is_interleaved = false;                   ///< Whether its codes come four at a time in the order 0, 2, 1, 3.
  std::array<uint8_t, kWorkers> first_strips{};  ///< Of each worker's run, within the block.
};

/// Divides, by one multiplication, the numbers whose product with it is below 2^31.
struct SmallDivisor {
  unsigned value = 1;
  unsigned reciprocal = 1U << 31;

  SmallDivisor() = default;
  explicit SmallDivisor(int divisor) : value(divisor), reciprocal(((1U << 31) + value - 1) / value) {}
  constexpr unsigned divide(unsigned number) const {
    return static_cast<unsigned>(uint64_t{number} * reciprocal >> 31);
  }
};

enum class Role : uint8_t { kNoExperts, kInto, kOutOf, kGrouped };

/// See sources.cuh.
struct Experts {
  Role role = Role::kNoExperts;
  int64_t bytes = 0;  ///< Of one expert's tiles.
  SmallDivisor used;  ///< The choices of one row of the input.

  // For one token.
  Router router;
  Choice* choices = nullptr;
  int inner = 0;        ///< The width of one expert's input,
  SmallDivisor across;  ///< its tiles,
  SmallDivisor pitch;   ///< and their width.

  // For groups.
  const Group* groups = nullptr;
  const int* order = nullptr;
  int count = 1;  ///< In the stack.
};

struct Job {
  std::array<Stream, Projection::kMaxBranches> streams;
  int chunks = 0;  ///< In the padded input.
  // Where the parts of shared memory start. A codebook comes first.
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

/// Shares a projection out among that many multiprocessors, if it is small enough.
std::optional<Launch> plan(const Context& context, const BoundProjection& projection, int multiprocessors,
                           const Experts& experts = {});

/// For one token and block formats: integer products.
void launch_integers(const Context& context, const Grid& grid, const Job& job);
inline constexpr int kIntegerScaleBytes = kChunk / kUnit * 16;  ///< For each chunk.

/// For the rest: weights decoded to F16.
void launch_halves(const Context& context, const Grid& grid, const Job& job);
inline constexpr int kHalfScaleBytes = kMostTokens * 4;

}  // namespace nybble::cuda::streaming
