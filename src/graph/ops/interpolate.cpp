#include "graph/ops/interpolate.h"

#include "graph/float64.h"
#include "graph/ops/arguments.h"
#include "graph/ops/rearrange.h"

namespace nybble {

Tensor resize(const Tensor& x, const Shape& shape, Filter filter, bool align_corners) {
  const Shape& from = x.shape();
  const auto is_short = [](const Shape& any) { return std::ranges::max(any.padded()) < Slide::kLargest; };
  require(from.rank() == shape.rank() && is_short(from) && is_short(shape),
          "resize: {} and {} must have as many axes, each shorter than 2^30", x, shape);
  require(!align_corners || filter == Filter::kLinear || filter == Filter::kCubic,
          "resize: only the linear and cubic filters can align corners");
  if (filter == Filter::kNearest) return resize_nearest(x, shape);

  require(from.rank() >= 2, "resize: takes images [..., height, width], not {}", x);
  Tensor planes = as_contiguous_f32("resize", x);
  if (from.elements() == 0 || shape.elements() == 0) return resize_nearest(planes, shape);
  const Shape stacked = shape.with(-2, from[-2]).with(-1, from[-1]);
  if (stacked != from) planes = resize_nearest(planes, stacked);
  const auto along = [&](int axis) { return Resampling{from[axis], shape[axis], filter, align_corners}; };
  return computed(Operation(Interpolate{planes, along(-2), along(-1)}), Type::F32, shape);
}

void Interpolate::define(const Memory& memory, const Operand& result) const {
  const auto resample = [](const Resampling& axis, int64_t index, const auto& old) {
    const auto at = axis.position<double>(index);
    double sum = 0;
    double total = 0;
    for (int64_t tap = 0; tap < axis.taps(); ++tap) {
      sum += axis.weight(at, tap) * old(axis.source(at, tap));
      total += axis.weight(at, tap);
    }
    return sum / total;
  };
  const Operand planes = memory[x];
  float64::fill_rows(result, [&](const float64::RowIndex& at) {
    float64::Row row(across.new_size);
    for (int64_t i = 0; i < across.new_size; ++i) {
      row[i] = resample(down, at[2], [&](int64_t y) {
        const auto* old = reinterpret_cast<const float*>(planes.row(at[0], at[1], y));
        return resample(across, i, [&](int64_t column) { return old[column]; });
      });
    }
    return row;
  });
}

}  // namespace nybble
