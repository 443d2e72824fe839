// Operations that are a few others put together, and so need no kernel on any device.
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "graph/ops/arguments.h"
#include "graph/ops/map.h"
#include "nybble/operations.h"

namespace nybble {
namespace {

template <class Activation>
Tensor gated(std::string_view operation, const Tensor& gate, const Tensor& up, const Activation& activation) {
  require(gate.shape() == up.shape(), "{}: the shapes of {} and {} differ", operation, gate, up);
  return cast(activation(as_f32(operation, gate)) * up, gate.type());
}

void check_step(std::string_view operation, const std::vector<Tensor>& tensors, const Tensor& settings, int64_t count) {
  for (const Tensor& tensor : tensors) {
    require(tensor.type() == Type::F32 && tensor.shape() == tensors[0].shape(), "{}: {} is not F32{}", operation,
            tensor, tensors[0].shape());
  }
  require(settings.type() == Type::F32 && settings.shape() == Shape{count}, "{}: the settings must be F32[{}], not {}",
          operation, count, settings);
}

Tensor entry(const Tensor& vector, int64_t index) { return vector.slice(0, index, index + 1).reshape(Shape()); }
Tensor one_minus(const Tensor& x) { return scale(x, -1, 1); }

}  // namespace

Tensor assign_part(const Tensor& whole, const Tensor& part, const Tensor& value) {
  require(part.node().owner == whole.node().owner, "assign_part: {} is not a view of {}", part, whole);
  return assign(part, value).as_strided(whole.shape(), whole.strides(), whole.node().offset - part.node().offset);
}

Tensor concat(const std::vector<Tensor>& parts, int axis) {
  require(!parts.empty(), "concat: no tensors were given");
  const Tensor& first = parts.front();
  axis = checked_axis("concat", first, axis);
  Shape shape = first.shape().with(axis, 0);
  for (const Tensor& part : parts) {
    require(part.type() == first.type() && part.shape().rank() == shape.rank() &&
                part.shape().with(axis, shape[axis]) == shape,
            "concat: {} and {} differ in more than axis {}", first, part, axis);
    shape = shape.with(axis, shape[axis] + part.shape()[axis]);
  }
  // Memory that no operation fills. An element-wise operation that makes a part then writes it straight there.
  Tensor whole(std::make_shared<Node>(Node::Kind::kComputed, first.type(), shape));
  int64_t end = 0;
  for (const Tensor& part : parts) {
    const int64_t begin = std::exchange(end, end + part.shape()[axis]);
    whole = assign_part(whole, whole.slice(axis, begin, end), part);
  }
  return whole;
}

Tensor sum_of_outer(const Tensor& a, const Tensor& b) {
  require(a.shape().rank() >= 2 && b.shape().rank() >= 2 && a.shape()[-2] == b.shape()[-2],
          "sum_of_outer: {} and {} differ in their number of rows", a, b);
  const auto by_column = [](const Tensor& x) {
    return contiguous((is_quantized(x.type()) ? cast(x, Type::F32) : x).transpose());
  };
  return linear(by_column(a), by_column(b));
}

Tensor group_norm(const Tensor& x, int64_t groups, float epsilon) {
  const Shape& shape = x.shape();
  require(x.type() == Type::F32 && shape.rank() >= 2 && groups > 0,
          "group_norm: takes F32 [batch, channels, ...] and at least one group, not {} and {}", x, groups);
  if (shape.elements() == 0) return x;
  const int64_t channels = shape[1];
  const int64_t group = ceil_div(channels, std::min(groups, channels));
  const auto normalized = [&](int64_t begin, int64_t end, int64_t size) {
    const Tensor part = x.slice(1, begin, end);
    return layer_norm(part.reshape({shape[0], (end - begin) / size, -1}), {}, {}, epsilon).reshape(part.shape());
  };
  const int64_t rest = channels % group;
  const Tensor whole_groups = normalized(0, channels - rest, group);
  return rest == 0 ? whole_groups : concat({whole_groups, normalized(channels - rest, channels, rest)}, 1);
}

Tensor timestep_embedding(const Tensor& timesteps, int64_t size, float max_period) {
  require(timesteps.shape().rank() == 1 && size >= 0 && max_period > 0,
          "timestep_embedding: takes a vector, a size and a positive period, not {}, {} and {}", timesteps, size,
          max_period);
  const auto half = static_cast<double>(size >> 1);
  const auto rate = static_cast<float>(-std::log(max_period) / std::max(half, 1.0));
  const Rotation waves = rotation(timesteps, exp(arange(0, half) * rate));
  return concat({waves.cos, waves.sin, full({timesteps.shape()[0], size % 2}, 0)}, 1);
}

Tensor reglu(const Tensor& gate, const Tensor& up) { return gated("reglu", gate, up, relu); }
Tensor geglu(const Tensor& gate, const Tensor& up) { return gated("geglu", gate, up, gelu); }
Tensor geglu_erf(const Tensor& gate, const Tensor& up) { return gated("geglu_erf", gate, up, gelu_erf); }
Tensor geglu_quick(const Tensor& gate, const Tensor& up) { return gated("geglu_quick", gate, up, gelu_quick); }

Tensor swiglu(const Tensor& gate, const Tensor& up) {
  return gated("swiglu", gate, up, [](const Tensor& x) { return silu(x); });
}

Tensor swiglu_clamped(const Tensor& gate, const Tensor& up, float limit, float sharpness, float bias) {
  constexpr std::string_view kName = "swiglu_clamped";
  require(limit >= 0, "{}: the limit is {}, but must not be negative", kName, limit);
  require(gate.shape() == up.shape(), "{}: the shapes of {} and {} differ", kName, gate, up);
  const Tensor opening = silu(clamp(as_f32(kName, gate), -std::numeric_limits<float>::infinity(), limit), sharpness);
  // One function clamps and multiplies, so that the whole gate is a single chain.
  const Map product{opening, {{{Function::kMultiplyClamped, {limit, bias}}, as_f32(kName, up)}}};
  return cast(computed(Operation(product), Type::F32, gate.shape()), gate.type());
}

Tensor sgd_step(const Tensor& weights, const Tensor& gradient, const Tensor& settings) {
  check_step("sgd_step", {weights, gradient}, settings, 2);
  return assign(weights, weights - (weights * entry(settings, 1) + gradient) * entry(settings, 0));
}

Tensor adamw_step(const Tensor& weights, const Tensor& gradient, const Tensor& mean, const Tensor& mean_square,
                  const Tensor& settings) {
  check_step("adamw_step", {weights, gradient, mean, mean_square}, settings, 7);
  // Each update is a single chain, which makes it one pass in place. The settings are rearranged to fit that.
  const auto blended = [](const Tensor& running, const Tensor& latest, const Tensor& beta) {
    const Tensor share = one_minus(beta);
    return assign(running, (latest - running) * share + running);
  };
  const Tensor rate = entry(settings, 0);
  const Tensor correction = sqrt(entry(settings, 6));
  const Tensor epsilon = entry(settings, 3) / correction;
  // The addend vanishes in rounding, unless the decay takes everything and this would be zero.
  const Tensor kept = one_minus(rate * entry(settings, 4)) + 1e-18F;
  const Tensor stride = rate * entry(settings, 5) / (correction * kept);
  const Tensor first = blended(mean, gradient, entry(settings, 1));
  const Tensor second = blended(mean_square, square(gradient), entry(settings, 2));
  return assign(weights, (weights - first / (sqrt(second) + epsilon) * stride) * kept);
}

}  // namespace nybble
