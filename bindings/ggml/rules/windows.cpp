// Convolutions and pools. The host's first source is the kernel, and it lists the width before the height.
#include "rules/rule.h"

namespace nybble::ggml {
namespace {

/// From parameters that list the strides, then the paddings, then the dilations, `count` of each.
Steppings steppings(const Call& call, int count) {
  Steppings steps;
  for (int axis = count - 1; axis >= 0; --axis)
    steps.push_back({call.integer(axis), call.integer(count + axis), call.integer(2 * count + axis)});
  return steps;
}

Shape window(const Call& call, int rank) {
  const Shape kernel = shape_of(*call.node.src[0]);
  return Shape(std::span(kernel.padded()).last(rank));
}

Tensor columns(const Call& call) {
  const Tensor x = cast(call[1], call.type());
  const Steppings steps = steppings(call, 2);
  if (call.integer(6) != 0) return im2col(with_rank(x, 4), window(call, 2), steps);
  return im2col(with_rank(x, 3), window(call, 1), {steps[1]});
}

/// The host gives one place even to a window that is a little larger than the padded image.
Tensor convolution(const Call& call) {
  const Steppings steps = steppings(call, 2);
  const Shape taps = window(call, 2);
  const Tensor x = call.source(1);
  const auto overhang = [&](int axis) {
    const int64_t reach = (taps[axis] - 1) * steps[axis].dilation + 1;
    return std::max<int64_t>(reach - x.shape()[2 + axis] - 2 * steps[axis].padding, 0);
  };
  const bool fits = overhang(0) + overhang(1) == 0;
  return convolve(fits ? x : pad(x, {{0, overhang(0)}, {0, overhang(1)}}), call.source(0), steps);
}

/// `rank` sizes of the window, then as many strides and paddings, follow the kind of pool.
template <int rank>
Tensor pool(const Call& call) {
  std::vector<int64_t> sizes;
  Steppings steps;
  for (int slot = rank; slot > 0; --slot) {
    sizes.push_back(call.integer(slot));
    steps.push_back({call.integer(rank + slot), call.integer(2 * rank + slot)});
  }
  if (call.integer(0) == GGML_OP_POOL_MAX) return max_pool(call.source(0), Shape(sizes), steps);
  return average_pool(call.source(0), Shape(sizes), steps, rank == 2);  // The host counts the padding only in planes.
}

constexpr Rule kRules[] = {
    {"IM2COL", 2, 7, columns},
    {"IM2COL_3D", 2, 10,
     [](const Call& call) {
       return im2col_3d(cast(call.source(1), call.type()), call.integer(9), window(call, 3), steppings(call, 3));
     }},
    {"COL2IM_1D", 1, 3,
     [](const Call& call) {
       const Tensor x = call.source(0, 3);
       return col2im(x, {x.shape()[-1] / call.integer(1)}, {{call.integer(0), call.integer(2)}});
     }},
    {"CONV_2D", 2, 6, convolution},
    {"CONV_3D", 2, 12,
     [](const Call& call) { return convolve_3d(call.source(1), call.source(0), call.integer(9), steppings(call, 3)); }},
    {"CONV_2D_DW", 2, 6,
     [](const Call& call) {
       return convolve_depthwise(call.source(1), with_rank(call.source(0).transpose(0, 1), 3), steppings(call, 2));
     }},
    {"CONV_TRANSPOSE_1D", 2, 3,
     [](const Call& call) { return convolve_transposed(call.source(1, 3), call.source(0, 3), steppings(call, 1)); }},
    {"CONV_TRANSPOSE_2D", 2, 1,
     [](const Call& call) {
       return convolve_transposed(call.source(1), call.source(0), {{call.integer(0)}, {call.integer(0)}});
     }},
    {"POOL_1D", 1, 4, pool<1>},
    {"POOL_2D", 1, 7, pool<2>},
};

}  // namespace

std::span<const Rule> window_rules() { return kRules; }

}  // namespace nybble::ggml
