#include "graph/ops/rearrange.h"

#include <algorithm>
#include <cstring>
#include <numeric>

#include "graph/float64.h"
#include "graph/ops/arguments.h"

namespace nybble {
namespace {

// No axis is longer, so a greater distance means the same, and sums of a few cannot overflow.
constexpr int64_t kFar = int64_t{1} << 56;

/// Makes `shape` from the same indices of `x`, until the caller changes the map.
Rearrange by_rows(std::string_view operation, const Tensor& x, const Shape& shape, float fill = 0) {
  Rearrange op{operation, x};
  for (int axis = 0; axis < kMaxRank; ++axis) {
    Slide& slide = op.map.slides[axis];
    slide.size = x.shape().padded()[axis];
    (axis == 3 ? slide.taps : slide.places) = shape.padded()[axis];
  }
  if (std::cmp_less_equal(info(x.type()).block_bytes, sizeof op.fill)) {
    const Operand element{.data = reinterpret_cast<std::byte*>(&op.fill), .type = x.type()};
    float64::write_row(element, {}, std::array{double{fill}});
  }
  return op;
}

/// The padded axis that the first entry of a list for the last axes names.
size_t first_listed(std::string_view operation, const Tensor& x, size_t listed) {
  require(std::cmp_less_equal(listed, x.shape().rank()), "{}: {} has fewer than {} axes", operation, x, listed);
  return kMaxRank - listed;
}

Tensor band(std::string_view operation, const Tensor& x, int64_t lowest, int64_t highest, float fill) {
  require(x.shape().rank() >= 2, "{}: takes matrices, not {}", operation, x);
  Rearrange op = by_rows(operation, x, x.shape(), fill);
  op.map.lowest = std::clamp(lowest, -kFar, kFar);
  op.map.highest = std::clamp(highest, -kFar, kFar);
  return rearranged(op, x.shape());
}

}  // namespace

Tensor rearranged(const Rearrange& op, const Shape& shape) {
  const TypeInfo& element = info(op.source.type());
  require(element.block_size == 1 && (element.block_bytes == 2 || element.block_bytes == 4),
          "{}: takes elements of two or four bytes, not {}", op.operation, op.source);
  require(op.source.shape().elements() > 0 || shape.elements() == 0 || op.map.edge == Edge::kConstant,
          "{}: {} has no elements to make {} from", op.operation, op.source, shape);
  return computed(Operation(op), op.source.type(), shape);
}

void Rearrange::define(const Memory& memory, const Operand& result) const {
  const Operand from = memory[source];
  const int bytes = info(result.type).block_bytes;
  std::byte* to = result.data;
  for (int64_t row = 0; row < map.rows(); ++row) {
    for (int64_t column = 0; column < map.columns(); ++column, to += bytes) {
      const int64_t offset = map.source_offset(map.place_of(row), map.tap_of(column), from.strides);
      std::memcpy(to, offset == IndexMap::kFill ? static_cast<const void*>(&fill) : from.data + offset, bytes);
    }
  }
}

Tensor repeat_to(const Tensor& x, const Shape& shape) {
  require(shape.rank() >= x.shape().rank() && std::ranges::equal(x.shape().padded(), shape.padded(), divides),
          "repeat_to: {} is not whole copies of {}", shape, x);
  Rearrange op = by_rows("repeat_to", x, shape);
  op.map.edge = Edge::kWrap;
  return rearranged(op, shape);
}

Tensor roll(const Tensor& x, const std::vector<int64_t>& shifts) {
  Rearrange op = by_rows("roll", x, x.shape());
  op.map.edge = Edge::kWrap;
  size_t axis = first_listed("roll", x, shifts.size());
  for (const int64_t shift : shifts) {
    Slide& slide = op.map.slides[axis++];
    slide.padding = shift % std::max<int64_t>(slide.size, 1);
  }
  return rearranged(op, x.shape());
}

Tensor pad(const Tensor& x, const std::vector<Margins>& margins, Edge edge, float fill) {
  const size_t first = first_listed("pad", x, margins.size());
  Shape shape = x.shape();
  int axis = -static_cast<int>(margins.size());
  for (const auto& [before, after] : margins) {
    const auto is_near = [](int64_t margin) { return margin > -kFar && margin < kFar; };
    require(is_near(before) && is_near(after) && before + shape[axis] + after >= 0,
            "pad: axis {} of {} cannot take margins of {} and {}", axis, x, before, after);
    shape = shape.with(axis, before + shape[axis] + after);
    ++axis;
  }
  Rearrange op = by_rows("pad", x, shape, fill);
  op.map.edge = edge;
  for (size_t i = 0; i < margins.size(); ++i) op.map.slides[first + i].padding = margins[i].before;
  return rearranged(op, shape);
}

Tensor tril(const Tensor& x, int64_t diagonal, float fill) { return band("tril", x, -kFar, diagonal, fill); }
Tensor triu(const Tensor& x, int64_t diagonal, float fill) { return band("triu", x, diagonal, kFar, fill); }

Tensor diag(const Tensor& x) {
  const Shape& shape = x.shape();
  require(shape.rank() >= 1 && shape.rank() < kMaxRank, "diag: takes one to three axes, not {}", x);
  const Axes& strides = x.strides();
  const Tensor rows = x.as_strided(leading(shape, shape.rank(), {shape[-1]}), {strides[1], strides[2], 0, strides[3]});
  return band("diag", rows, 0, 0, 0);
}

Tensor resize_nearest(const Tensor& x, const Shape& shape) {
  Rearrange op = by_rows("resize", x, shape);
  op.map.edge = Edge::kWrap;  // Never reached, but an empty source is then refused.
  for (int axis = 0; axis < kMaxRank && shape.elements() > 0; ++axis) {
    Slide& slide = op.map.slides[axis];
    const int64_t common = std::gcd(slide.size, shape.padded()[axis]);
    (axis == 3 ? slide.dilation : slide.stride) = slide.size / common;
    op.map.divisors[axis] = shape.padded()[axis] / common;
  }
  return rearranged(op, shape);
}

}  // namespace nybble
