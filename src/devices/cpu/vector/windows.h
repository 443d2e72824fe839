#pragma once

#include "graph/ops/slide.h"

namespace nybble::cpu {

struct WindowKernels {
  /// A Stencil with addresses. Each tap is multiplied by its weight unless there are none, and then they are added up.
  struct Planes {
    Slide down;
    Slide across;
    int64_t channels;
    const float* x;
    const float* weights;
    float* result;
    bool takes_greatest;  ///< Instead of the sum.
    bool counts_padding;  ///< In the number by which a sum without weights is divided.
  };
  /// Makes the result's rows from `first_row` up to `end_row`, counted through all its planes.
  void (*stencil)(const Planes& planes, int64_t first_row, int64_t end_row);

  /// y[i] = the sum over t of weights[t * weight_step + i] * x[t * x_step + i], in the order in which `stencil` adds.
  void (*weigh_rows)(const float* x, int64_t x_step, const float* weights, int64_t weight_step, int64_t taps, float* y,
                     int64_t count);

  /// y[i] = the sum over t of weights[t * count + i] * x[indices[t * count + i]].
  void (*resample)(const float* x, const int32_t* indices, const float* weights, int64_t taps, float* y, int64_t count);
};

}  // namespace nybble::cpu
