#pragma once

#include <cstdint>

namespace nybble::cpu {

/// Loops in which each step needs the one before.
struct RecurrenceKernels {
  /// What one token does to some rows of a head's state. The names are those of Recurrence.
  struct Update {
    int64_t rows;
    int64_t key_size;
    const float* before;  ///< [rows, key size]
    float* after;         ///< May be exactly `before`.
    const float* values;  ///< [rows]
    float* outputs;       ///< [rows]
    const float* query;
    const float* key;
    const float* decay;
    bool has_one_decay;
    const float* bonus;
    const float* probe;
    const float* eraser;
    float strength;  ///< After its softplus, if it has one.
    float scale;
    float* spare;  ///< Room for twice the key size.
  };
  using Advance = void (*)(const Update& update);
  /// In the order of Recurrence::Rule.
  Advance advance[5];

  /// Solves for `count` columns of matrices whose rows are `width` apart.
  void (*substitute)(const float* lower, int64_t size, const float* right, float* solved, int64_t width, int64_t count);
};

}  // namespace nybble::cpu
