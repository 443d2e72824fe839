// Operations on windows that slide over signals [batch, channels, width] or images [batch, channels, height, width].
// They take F32, F16 or BF16, give F32 unless they say otherwise, and use PyTorch's layouts. A tensor has at most four
// axes, so volumes join the first two: [batch * channels, depth, height, width].
#pragma once

#include <vector>

#include "nybble/tensor.h"

namespace nybble {

/// How a window moves along one axis.
struct Stepping {
  int64_t stride = 1;
  int64_t padding = 0;   ///< Zeros at each end.
  int64_t dilation = 1;  ///< From one element of the window to the next.
};

/// One for each axis of the window, or none for the defaults.
using Steppings = std::vector<Stepping>;

/// The convolution, without flipping, of `x` by `weight` [outputs, channels, window...]. It is a matrix product with
/// `im2col`, and takes as much memory as that.
Tensor convolve(const Tensor& x, const Tensor& weight, const Steppings& steps = {});
/// The same for volumes, by `weight` [outputs * channels, window...].
Tensor convolve_3d(const Tensor& x, const Tensor& weight, int64_t channels, const Steppings& steps = {});
/// The convolution of each channel by its own window of `weight` [channels, window...].
Tensor convolve_depthwise(const Tensor& x, const Tensor& weight, const Steppings& steps = {});
/// The transpose of `convolve`, by `weight` [channels, outputs, window...]. Padding crops the result.
Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Steppings& steps = {});

/// Each window's elements as one row, in the type of `x`: [batch, places..., channels * window].
Tensor im2col(const Tensor& x, const Shape& window, const Steppings& steps = {});
/// The same for volumes: [batch * places in depth, places in height, places in width, channels * window].
Tensor im2col_3d(const Tensor& x, int64_t channels, const Shape& window, const Steppings& steps = {});
/// The transpose of `im2col`: lays each row of `columns` on its window, and adds up where they overlap.
Tensor col2im(const Tensor& columns, const Shape& window, const Steppings& steps = {});

/// The greatest element of each window over the last one or two axes of `x`, passing over padding and NaN. It is never
/// below the lowest finite F32.
Tensor max_pool(const Tensor& x, const Shape& window, const Steppings& steps);
/// The mean of each such window. If padding does not count, a window of nothing else gives zero.
Tensor average_pool(const Tensor& x, const Shape& window, const Steppings& steps, bool padding_counts = true);

}  // namespace nybble
