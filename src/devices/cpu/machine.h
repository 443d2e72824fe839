// What every CPU kernel works with: threads, vector loops, and the rows of any operand as floats.
#pragma once

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "base/thread_pool.h"
#include "devices/cpu/isa.h"
#include "devices/cpu/vector/floats.h"
#include "devices/cpu/vector/functions.h"
#include "devices/cpu/vector/integers.h"
#include "devices/cpu/vector/rows.h"
#include "graph/operand.h"

namespace nybble::cpu {

/// The indices from `first` up to but not including `end`.
struct Range {
  int64_t first = 0;
  int64_t end = 0;

  int64_t size() const { return end - first; }
};

/// Piece `index` of the numbers below `count`, cut into pieces of `size`.
inline Range piece(int64_t index, int64_t size, int64_t count) {
  return {index * size, std::min(count, (index + 1) * size)};
}

/// Indices on the three leading axes.
using RowIndex = std::array<int64_t, 3>;

inline RowIndex row_index(const Axes& sizes, int64_t row) {
  return {row / sizes[2] / sizes[1], row / sizes[2] % sizes[1], row % sizes[2]};
}

inline std::byte* row_at(const Operand& operand, const RowIndex& at) { return operand.row(at[0], at[1], at[2]); }

/// The bytes of a scratch buffer, rounded so that no two threads share a cache line.
constexpr int64_t padded(int64_t bytes) { return round_up(bytes, 128); }
constexpr int64_t padded_floats(int64_t count) { return padded(count * int64_t{sizeof(float)}); }
inline float* floats_at(std::byte* memory) { return reinterpret_cast<float*>(memory); }

class Machine {
 public:
  Machine(Isa chosen, int threads);

  int threads() const { return pool.threads(); }

  /// Calls `task(range, thread)` on ranges that cover `count` items, each of which touches about `elements`.
  template <class Task>
  void for_ranges(int64_t count, int64_t elements, const Task& task) {
    // Handing a task to another core costs about as much as a pass over this many elements.
    constexpr int64_t kLeastElements = 8192;
    const int64_t size = std::max(ceil_div(kLeastElements, std::max<int64_t>(elements, 1)), count / (8 * threads()));
    pool.for_each(ceil_div(count, size), [&](int64_t index, int thread) { task(piece(index, size, count), thread); });
  }

  /// The same, with a call of `task(index, thread)` for each item.
  template <class Task>
  void for_each(int64_t count, int64_t elements, const Task& task) {
    for_ranges(count, elements, [&](Range range, int thread) {
      for (int64_t index = range.first; index < range.end; ++index) task(index, thread);
    });
  }

  /// Calls `task(rows, columns, thread)` on tiles that cover a matrix, each tall and at most `width` wide.
  template <class Task>
  void for_tiles(int64_t all_rows, int64_t all_columns, int64_t width, const Task& task) {
    for_ranges(ceil_div(all_columns, width) * all_rows, std::min(width, all_columns), [&](Range range, int thread) {
      for (int64_t strip = range.first / all_rows; strip * all_rows < range.end; ++strip) {
        const int64_t top = strip * all_rows;
        const Range some{std::max(range.first, top) - top, std::min(range.end - top, all_rows)};
        task(some, piece(strip, width, all_columns), thread);
      }
    });
  }

  // These take some columns of a row in the layout of files, with any type and stride. In a block format the columns
  // are whole blocks.

  /// The columns as floats: where they lie if they are that already, else converted into `buffer`.
  const float* read(const Operand& operand, const std::byte* row, Range columns, float* buffer) const;
  /// The same, always into `to`.
  void read_into(const Operand& operand, const std::byte* row, Range columns, float* to) const;
  /// Where to compute the columns before `write`: their own place if they are consecutive floats, else `buffer`.
  static float* place(const Operand& operand, std::byte* row, Range columns, float* buffer);
  void write(const Operand& operand, std::byte* row, Range columns, const float* values) const;

  const Isa isa;
  const RowKernels& rows;
  const FunctionKernels& functions;
  const FloatKernels& floats;
  const IntegerKernels& integers;
  ThreadPool pool;
};

/// Copies the same kind of columns between rows of one type, bit for bit.
void copy_columns(const Operand& from, const std::byte* from_row, const Operand& to, std::byte* to_row, Range columns);

}  // namespace nybble::cpu
