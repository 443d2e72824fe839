// Operations that make tensors, and that put elements in other places. Lists of axes name the last ones. Unless it says
// otherwise, each takes elements of two or four bytes and keeps every bit of them.
#pragma once

#include <vector>

#include "nybble/tensor.h"

namespace nybble {

/// A tensor of F32, F16, BF16 or I32 with `value` everywhere.
Tensor full(const Shape& shape, double value, Type type = Type::F32);
/// The vector start, start + step, ... up to but not including `stop`, in F32, F16, BF16 or I32.
Tensor arange(double start, double stop, double step = 1, Type type = Type::F32);

/// Joins tensors of one type, any type, whose shapes differ only along `axis`.
Tensor concat(const std::vector<Tensor>& parts, int axis);
/// Whole copies of `x` side by side, as NumPy's `tile` lays them. Each size of `x` divides that of `shape`.
Tensor repeat_to(const Tensor& x, const Shape& shape);
/// Moves elements `shifts` places toward the end of each axis. Those that fall off come back at the start.
Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts);

/// What lies beyond the ends of an axis.
enum class Edge : uint8_t {
  kConstant,
  kWrap,     ///< c d | a b c d | a b
  kReflect,  ///< c b | a b c d | c b
};

/// How many elements to add at each end of an axis. A negative number removes them.
struct Margins {
  int64_t before = 0;
  int64_t after = 0;
};

/// `x` with margins around it, which hold `fill` if the edge is constant.
Tensor pad(const Tensor& x, const std::vector<Margins>& margins, Edge edge = Edge::kConstant, float fill = 0);

/// Keeps the elements of each matrix whose column is at most their row plus `diagonal`, and puts `fill` in the others.
/// With minus infinity it is a causal mask.
Tensor tril(const Tensor& x, int64_t diagonal = 0, float fill = 0);
/// The same for those whose column is at least that.
Tensor triu(const Tensor& x, int64_t diagonal = 0, float fill = 0);
/// Matrices [..., n, n] with the rows of x [..., n] on their diagonals, and zeros elsewhere.
Tensor diag(const Tensor& x);

enum class Filter : uint8_t {
  kNearest,      ///< Element floor(i * old size / new size).
  kLinear,       ///< Of two neighbours on each axis.
  kCubic,        ///< Of four, by Keys' kernel with a = -0.75, as in PyTorch.
  kAntialiased,  ///< Linear, but widened to cover every element when shrinking.
};

/// Scales images x [..., height, width] to `shape`. Leading axes always take the nearest element, and the other filters
/// take floats and give F32. `align_corners`, for kLinear and kCubic, matches the centres of the corner elements
/// instead of their outer edges.
Tensor resize(const Tensor& x, const Shape& shape, Filter filter = Filter::kNearest, bool align_corners = false);

/// A diffusion model's embedding of `timesteps` [count], as F32 [count, size]: the cosines and then the sines of the
/// timestep times max_period^(-i / half), for each i below half the size. An odd size ends with a zero.
Tensor timestep_embedding(const Tensor& timesteps, int64_t size, float max_period = 10000);

}  // namespace nybble
