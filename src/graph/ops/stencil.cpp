#include "graph/ops/stencil.h"

#include <cmath>
#include <limits>

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "nybble/operations/recurrent.h"

namespace nybble {
namespace {

Tensor stenciled(Stencil op, const Shape& window, const Steppings& steps) {
  const std::string name = op.name();
  const Shape shape = op.x.shape();
  require((window.rank() == 1 || window.rank() == 2) && window.rank() <= shape.rank(),
          "{}: the window {} is not for the last one or two axes of {}", name, window, op.x);
  const std::vector<Slide> slides = slides_over(name, op.x, window, steps);
  op.across = slides.back();
  if (window.rank() == 2) op.down = slides.front();
  const Shape stack = leading(shape, shape.rank() - window.rank());
  op.x = as_contiguous_f32(name, op.x).reshape({stack.rows(), stack[-1], op.down.size, op.across.size});
  const Tensor planes =
      computed(Operation(op), Type::F32, leading(op.x.shape(), 2, {op.down.places, op.across.places}));
  const Shape result = shape.with(-1, op.across.places);
  return planes.reshape(window.rank() == 2 ? result.with(-2, op.down.places) : result);
}

double reduced(const Stencil& op, const float64::Row& taps, const float64::Row& weights) {
  const double sum = float64::dot(taps, weights);
  double greatest = std::numeric_limits<float>::lowest();
  for (const double tap : taps) greatest = std::fmax(greatest, tap);
  switch (op.kind) {
    case Stencil::Kind::kMax: return greatest;
    case Stencil::Kind::kMean: return sum / static_cast<double>(op.down.taps * op.across.taps);
    case Stencil::Kind::kMeanInside: return taps.empty() ? 0 : sum / static_cast<double>(taps.size());
    default: return sum;
  }
}

}  // namespace

Tensor max_pool(const Tensor& x, const Shape& window, const Steppings& steps) {
  return stenciled({Stencil::Kind::kMax, x}, window, steps);
}

Tensor average_pool(const Tensor& x, const Shape& window, const Steppings& steps, bool padding_counts) {
  return stenciled({padding_counts ? Stencil::Kind::kMean : Stencil::Kind::kMeanInside, x}, window, steps);
}

Tensor convolve_depthwise(const Tensor& x, const Tensor& weight, const Steppings& steps) {
  const Shape& by = weight.shape();
  require(by.rank() >= 2 && x.shape().rank() == by.rank() + 1 && x.shape()[1] == by[0],
          "convolve_depthwise: {} and {} are not [batch, channels, ...] and [channels, window...]", x, weight);
  return stenciled({Stencil::Kind::kWeighted, x, as_contiguous_f32("convolve_depthwise", weight)},
                   Shape(std::span(by.begin() + 1, by.end())), steps);
}

Tensor ssm_conv(const Tensor& x, const Tensor& weight) {
  require(x.shape().rank() == 3, "ssm_conv: takes [sequences, channels, window - 1 + tokens], not {}", x);
  return convolve_depthwise(x, weight).transpose();
}

std::string Stencil::name() const {
  if (kind == Kind::kWeighted) return "convolve_depthwise";
  return kind == Kind::kMax ? "max_pool" : "average_pool";
}

void Stencil::define(const Memory& memory, const Operand& result) const {
  const Operand planes = memory[x];
  const float* all_weights = memory[weights].as<const float>();
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    const auto [batch, channel, place] = at;
    float64::Row row(across.places);
    for (int64_t i = 0; i < across.places; ++i) {
      float64::Row taps;
      float64::Row factors;
      for (int64_t tap = 0; tap < down.taps * across.taps; ++tap) {
        const int64_t y = down.at(place, tap / across.taps);
        const int64_t column = across.at(i, tap % across.taps);
        if (!down.holds(y) || !across.holds(column)) continue;
        taps.push_back(reinterpret_cast<const float*>(planes.row(batch, channel, y))[column]);
        factors.push_back(weights ? all_weights[channel * down.taps * across.taps + tap] : 1);
      }
      row[i] = reduced(*this, taps, factors);
    }
    return row;
  });
}

void Fold::define(const Memory& memory, const Operand& result) const {
  const Operand from = memory[columns];
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    float64::Row row(across.size);
    for (int64_t tap = 0; tap < from.sizes[2]; ++tap) {
      const int64_t place = place_on(down, at[2], tap / across.taps);
      if (place < 0) continue;
      const std::byte* values = from.row(at[0], at[1], tap) + place * across.places * from.strides[3];
      for (int64_t i = 0; i < across.places; ++i) {
        const int64_t column = across.at(i, tap % across.taps);
        if (across.holds(column)) row[column] += *reinterpret_cast<const float*>(values + i * from.strides[3]);
      }
    }
    return row;
  });
}

}  // namespace nybble
