// im2col and col2im, and the convolutions that are one of them and a matrix product.
#include "nybble/operations/convolutions.h"

#include "graph/ops/arguments.h"
#include "graph/ops/rearrange.h"
#include "graph/ops/stencil.h"
#include "nybble/operations/products.h"
#include "nybble/operations/shaping.h"

namespace nybble {
namespace {

/// What follows the first `count` sizes.
Shape after(const Shape& shape, int count) { return Shape(std::span(shape.begin() + count, shape.end())); }

/// How many whole groups of `channels` the first axis of a volume holds.
int64_t groups_of(std::string_view operation, const Tensor& volume, int64_t channels) {
  require(volume.shape().rank() == 4 && channels > 0 && volume.shape()[0] % channels == 0,
          "{}: {} is not [a multiple of {} channels, depth, height, width]", operation, volume, channels);
  return volume.shape()[0] / channels;
}

/// The windows of `x`, and the places at which they stand.
struct Windows {
  Tensor columns;  ///< [batch, places, channels * window]
  Shape places;
};

Windows windows(std::string_view operation, const Tensor& x, int64_t batch, int64_t channels, const Shape& window,
                const Steppings& steps) {
  Rearrange op{"im2col", x};
  auto slide = op.map.slides.end() - window.rank();
  if (window.rank() == 3) {
    slide[-1] = {.size = batch * channels, .places = batch, .taps = channels, .stride = channels};
  } else {
    slide[-2] = {.size = batch, .places = batch};
    slide[-1] = {.size = channels, .taps = channels};
  }
  std::vector<int64_t> sizes;
  for (const Slide& along : slides_over(operation, x, window, steps)) sizes.push_back((*slide++ = along).places);
  const Shape places(sizes);
  return {rearranged(op, {batch, places.elements(), Shape{channels, window.elements()}.elements()}), places};
}

void check_planes(std::string_view operation, const Tensor& x, const Shape& window) {
  require((window.rank() == 1 || window.rank() == 2) && x.shape().rank() == window.rank() + 2,
          "{}: the window {} needs one or two axes, and {} two more", operation, window, x);
}

/// The matrix `weight` times the transpose of each of `columns` [batch, places, inputs]: [batch, outputs, places].
Tensor times_columns(const Tensor& weight, const Tensor& columns) {
  const Shape& shape = columns.shape();
  if (shape[-1] == 0) return full({shape[0], weight.shape()[0], shape[1]}, 0);
  return linear(weight.broadcast_to({shape[0], weight.shape()[0], shape[-1]}), columns);
}

Tensor folded(std::string_view operation, const Tensor& columns, const Shape& places, const Shape& window,
              const Steppings& steps) {
  std::vector<Slide> slides = checked_slides(operation, window, steps);
  std::vector<int64_t> sizes;
  for (Slide& slide : slides) {
    slide.places = places[static_cast<int>(sizes.size())];
    require(slide.places > 0 && slide.places <= Slide::kLargest, "{}: takes 1 to 2^30 places on an axis, not {}",
            operation, places);
    sizes.push_back(slide.size = slide.at(slide.places - 1, slide.taps - 1) + 1 - slide.padding);
    require(slide.size > 0, "{}: a padding of {} leaves nothing of {} windows {}", operation, slide.padding, places,
            window);
  }
  const Fold op{columns, window.rank() == 2 ? slides.front() : Slide{}, slides.back()};
  return computed(Operation(op), Type::F32, leading(columns.shape(), 2, {op.down.size, op.across.size}))
      .reshape(leading(columns.shape(), 2, sizes));
}

}  // namespace

Tensor im2col(const Tensor& x, const Shape& window, const Steppings& steps) {
  check_planes("im2col", x, window);
  const auto [columns, places] = windows("im2col", x, x.shape()[0], x.shape()[1], window, steps);
  std::vector<int64_t> sizes(places.begin(), places.end());
  sizes.push_back(columns.shape()[-1]);
  return columns.reshape(leading(x.shape(), 1, sizes));
}

Tensor im2col_3d(const Tensor& x, int64_t channels, const Shape& window, const Steppings& steps) {
  require(window.rank() == 3, "im2col_3d: the window {} needs three axes", window);
  const int64_t batch = groups_of("im2col_3d", x, channels);
  const auto [columns, places] = windows("im2col_3d", x, batch, channels, window, steps);
  return columns.reshape({batch * places[0], places[1], places[2], columns.shape()[-1]});
}

Tensor col2im(const Tensor& columns, const Shape& window, const Steppings& steps) {
  check_planes("col2im", columns, window);
  const Shape& shape = columns.shape();
  const int64_t taps = window.elements();
  require(taps > 0 && shape[-1] % taps == 0, "col2im: the rows of {} are not whole windows {}", columns, window);
  const Shape places = after(leading(shape, shape.rank() - 1), 1);
  const Tensor split = as_f32("col2im", columns).reshape({shape[0], places.elements(), shape[-1] / taps, taps});
  return folded("col2im", split.permute({0, 2, 3, 1}), places, window, steps);
}

Tensor convolve(const Tensor& x, const Tensor& weight, const Steppings& steps) {
  const Shape& by = weight.shape();
  require(is_float(weight.type()) && by.rank() >= 3 && x.shape().rank() == by.rank() && x.shape()[1] == by[1],
          "convolve: {} and {} are not floats [batch, channels, ...] and [outputs, channels, window...]", x, weight);
  const auto [columns, places] = windows("convolve", as_f32("convolve", x), x.shape()[0], by[1], after(by, 2), steps);
  const Tensor y = times_columns(weight.reshape({by[0], columns.shape()[-1]}), columns);
  return y.reshape(leading(y.shape(), 2, {places.begin(), places.end()}));
}

Tensor convolve_3d(const Tensor& x, const Tensor& weight, int64_t channels, const Steppings& steps) {
  constexpr std::string_view kName = "convolve_3d";
  require(is_float(weight.type()), "{}: takes F32, F16 or BF16, not {}", kName, weight);
  const int64_t batch = groups_of(kName, x, channels);
  const int64_t outputs = groups_of(kName, weight, channels);
  const auto [columns, places] = windows(kName, as_f32(kName, x), batch, channels, after(weight.shape(), 1), steps);
  const Tensor y = times_columns(weight.reshape({outputs, columns.shape()[-1]}), columns);
  return y.reshape({batch * outputs, places[0], places[1], places[2]});
}

Tensor convolve_transposed(const Tensor& x, const Tensor& weight, const Steppings& steps) {
  constexpr std::string_view kName = "convolve_transposed";
  const Shape& by = weight.shape();
  const Shape& in = x.shape();
  require(is_float(weight.type()) && by.rank() >= 3 && in.rank() == by.rank() && in[1] == by[0],
          "{}: {} and {} are not floats [batch, channels, ...] and [channels, outputs, window...]", kName, x, weight);
  const Shape places = after(in, 2);
  const Shape window = after(by, 2);
  const Tensor by_place = as_f32(kName, x).reshape({in[0], in[1], places.elements()}).transpose();
  const Tensor by_tap = weight.reshape({by[0], by[1] * window.elements()}).transpose();
  const Tensor columns = times_columns(contiguous(by_tap), contiguous(by_place));
  return folded(kName, columns.reshape({in[0], by[1], window.elements(), places.elements()}), places, window, steps);
}

}  // namespace nybble
