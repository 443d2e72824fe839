#pragma once

#include <cstddef>
#include <cstdint>

#include "nybble/type.h"

namespace nybble::cpu {

/// Loops over `count` consecutive floats at any alignment. An output may be exactly one of the inputs.
struct RowKernels {
  /// From and to F16 or BF16.
  void (*widen)(Type type, const std::byte* from, float* to, int64_t count);
  void (*narrow)(Type type, const float* from, std::byte* to, int64_t count);
  /// The same as `narrow`, but past the caches, as MoveKernels::stream writes.
  void (*narrow_streamed)(Type type, const float* from, std::byte* to, int64_t count);
  /// From whole blocks of the commonest formats of caches and embeddings. Does nothing for others, and returns false.
  bool (*decode)(Type type, const std::byte* from, float* to, int64_t count);

  float (*sum)(const float* x, int64_t count);
  float (*dot)(const float* x, const float* y, int64_t count);
  /// Minus infinity if there are none.
  float (*maximum)(const float* x, int64_t count);
  /// y += factor * x.
  void (*add_scaled)(const float* x, float factor, float* y, int64_t count);

  struct Normalization {
    bool centered;
    float epsilon;
    const float* gain;  ///< Either may be null.
    const float* bias;
    bool streams =
        false;  ///< Whether to write past the caches, as MoveKernels::stream does. Rows are then whole lines.
  };
  void (*normalize)(const Normalization& how, const float* x, float* y, int64_t count);

  /// Turns a head's pairs in place: elements i and i + pairs if `halves`, else neighbours.
  void (*rotate)(float* head, const float* cos, const float* sin, int64_t pairs, bool halves);
};

}  // namespace nybble::cpu
