// How the general kernels deal a tensor's rows out to threads.
#pragma once

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "devices/cuda/context.h"

namespace nybble::cuda {

/// Divides numbers below 2^63 by multiplying, which takes a fifth of the instructions.
struct Divisor {
  int64_t value;
  int shift;
  uint64_t reciprocal;

  explicit Divisor(int64_t divisor = 1)
      : value(divisor),
        shift(std::bit_width(static_cast<uint64_t>(divisor - 1))),
        reciprocal(static_cast<uint64_t>((__uint128_t{1} << (63 + shift)) / divisor) + 1) {}
};

/// A tensor's rows, counted across its three leading axes.
struct Rows {
  int64_t count;
  Divisor middle;
  Divisor inner;

  explicit Rows(const Axes& sizes) : count(sizes[0] * sizes[1] * sizes[2]), middle(sizes[1]), inner(sizes[2]) {}
};

/// For work in which threads need nothing from each other: each takes up to `held` elements of one row.
struct Sweep {
  static constexpr int kThreads = 256;

  Rows rows;
  int64_t width;
  Divisor threads_a_row;
  bool in_packs;  ///< See Share.

  Sweep(const Axes& sizes, int held, bool wants_packs)
      : rows(sizes), width(sizes[3]), in_packs(wants_packs && width % 4 == 0) {
    // However short the rows, neighbouring threads together cover 8 elements, which is a sector of memory.
    threads_a_row = Divisor(std::max(ceil_div(width, held), std::min<int64_t>(width, 8) / (in_packs ? 4 : 1)));
  }

  Grid grid() const { return {grid_size(ceil_div(rows.count * threads_a_row.value, kThreads)), kThreads}; }
};

/// For work in which a row's threads combine what they hold: a team is part of a warp, or a whole block. A row that is
/// too long for one team is cut into pieces.
struct Teams {
  static constexpr int kMostThreads = 1024;
  static constexpr int kUsualThreads = 256;

  Rows rows;
  int64_t width;
  int64_t piece_width;
  Divisor pieces;
  int threads;  ///< In a team.

  /// Rows of up to `held * most_threads` elements stay whole.
  Teams(const Axes& sizes, int held, int most_threads)
      : rows(sizes),
        width(sizes[3]),
        piece_width(width <= int64_t{held} * most_threads ? width : int64_t{held} * kUsualThreads),
        pieces(ceil_div(width, piece_width)) {
    const auto needed = static_cast<unsigned>(ceil_div(piece_width, held));
    threads = static_cast<int>(needed <= 32 ? std::bit_ceil(needed) : round_up(needed, 32));
  }

  bool is_cut() const { return pieces.value > 1; }
  int64_t count() const { return rows.count * pieces.value; }
  Grid grid() const {
    const int block = threads <= 32 ? kUsualThreads / 2 : threads;
    return {grid_size(ceil_div(count() * threads, block)), block};
  }
};

}  // namespace nybble::cuda
