#pragma once

#include <cstdint>

namespace nybble::cpu {

/// The keys that attention takes at a time, always from a multiple of this on. No page is smaller.
inline constexpr int kKeyTile = 64;

/// What one query has gathered so far is an array of floats: `width` sums of weighted values, then the weights' own
/// sum in kShareLanes parts, then the top score, to which all those weights are relative.
struct Tally {
  static constexpr int kShareLanes = 16;

  int64_t width;  ///< A multiple of every vector's length.

  int64_t top() const { return width + kShareLanes; }
  int64_t size() const { return top() + kShareLanes; }
};

/// One query's scores for a tile, and which of them count.
struct TileScores {
  float* scores;
  int first;  ///< Keys outside this range are hidden, whatever their scores.
  int end;
  const float* mask;  ///< If not null, it is added times `slope`. Minus infinity hides a key.
  float slope;
};

struct SoftmaxKernels {
  void (*clear)(Tally layout, float* tally);
  /// Turns scores into weights, and readies the tally for the weighted values. Tells how many keys are not hidden.
  /// If all are, the tally keeps its bits.
  int (*weigh)(const TileScores& tile, Tally layout, float* tally);
  /// Adds what was gathered from later keys.
  void (*merge)(Tally layout, float* tally, const float* later);
  /// Divides by the weights, among them that of `sink`, the score of a key without a value.
  void (*finish)(Tally layout, const float* tally, float sink, float* result, int64_t size);
};

}  // namespace nybble::cpu
