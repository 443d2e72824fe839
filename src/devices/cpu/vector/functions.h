#pragma once

#include <cstdint>

namespace nybble {
struct Scalar;
}

namespace nybble::cpu {

struct FunctionKernels {
  /// result[i] = scalar(x[i], y[i]), whatever its place in the row. `y` may be null for a function of one argument,
  /// and `result` may be exactly `x` or `y`.
  void (*apply)(const Scalar& scalar, const float* x, const float* y, float* result, int64_t count);
};

}  // namespace nybble::cpu
