#pragma once

#include <cstdint>

#include "devices/cpu/fetch.h"

namespace nybble::cpu {

/// Loops over `count` consecutive elements at any alignment. Keys are those of `sort_key`.
struct ReductionKernels {
  int64_t (*count_equal)(const int32_t* a, const int32_t* b, int64_t count);
  /// y[i] = start + x[0] + ... + x[i]. With `streams`, it writes past the caches as MoveKernels::stream does.
  void (*running_sums)(const float* x, float start, float* y, int64_t count, bool streams, Ahead ahead);
  /// The same from zero, for each of `rows` consecutive rows.
  void (*running_sums_of_rows)(const float* x, float* y, int64_t rows, int64_t width, bool streams);

  struct Greatest {
    uint32_t key;
    int32_t index;  ///< The first that has it.
  };
  Greatest (*greatest)(const float* x, int64_t count);
  /// The first index whose key is above `key`, or `count`.
  int64_t (*first_above)(const float* x, int64_t count, uint32_t key);
  /// For each of `count` columns, the first of `rows` rows that has the greatest key. Rows are kTurned apart.
  void (*argmax_down)(const float* x, int rows, int32_t* indices, int64_t count, Ahead ahead);
  /// How many short rows are turned into columns at a time.
  static constexpr int kTurned = 112;
  /// The first `wanted` indices of a row of at most kShortRow elements, in Sort's order.
  void (*sort_short)(const float* x, int count, bool descending, int32_t* indices, int wanted);
  /// Comparing every pair takes no branches, and wins up to here.
  static constexpr int kShortRow = 256;
  /// The same for the kFew greatest of kAbreast short rows, which `x` holds as its columns, as `indices` will. Where a
  /// row's values are too close for this to tell their order, its indices are -1.
  void (*few_down)(const float* x, int count, int32_t* indices);
  static constexpr int kFew = 8;
  static constexpr int kAbreast = 16;

  struct Scores {
    float scale;
    const float* mask;  ///< May be null, or exactly `work`.
    float slope;
    float sink;
    Ahead next_mask;
  };
  /// `work` holds the row between passes. Unless it is exactly `y`, the result is written past the caches.
  void (*softmax)(const Scores& scores, const float* x, float* work, float* y, int64_t count);
};

}  // namespace nybble::cpu
