#pragma once

#include <cstdint>

#include "devices/cpu/fetch.h"

namespace nybble {
struct Scalar;
}

namespace nybble::cpu {

struct FunctionKernels {
  /// result[i] = scalar(x[i], y[i]), whatever its place in the row. `y` may be null for a function of one argument,
  /// and `result` may be exactly `x` or `y`.
  void (*apply)(const Scalar& scalar, const float* x, const float* y, float* result, int64_t count);

  /// What keeps memory busy while a function is applied to a piece of large tensors.
  struct Traffic {
    Ahead ahead;
    bool streams = false;  ///< Whether to write past the caches, as MoveKernels::stream does. `result` starts a line.
  };
  void (*apply_with)(const Traffic& traffic, const Scalar& scalar, const float* x, const float* y, float* result,
                     int64_t count);
};

}  // namespace nybble::cpu
