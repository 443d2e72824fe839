#include "graph/ops/slide.h"

#include "graph/node.h"

namespace nybble {

std::vector<Slide> checked_slides(std::string_view operation, const Shape& window, const Steppings& steps) {
  require(steps.empty() || std::ssize(steps) == window.rank(), "{}: the window {} takes {} steppings, not {}",
          operation, window, window.rank(), steps.size());
  std::vector<Slide> slides;
  for (const int64_t taps : window) {
    const auto [stride, padding, dilation] = steps.empty() ? Stepping{} : steps[slides.size()];
    const auto is_from = [](int64_t least, int64_t value) { return value >= least && value <= Slide::kLargest; };
    require(is_from(1, taps) && is_from(1, stride) && is_from(0, padding) && is_from(1, dilation),
            "{}: a window of {} cannot slide with stride {}, padding {} and dilation {}", operation, taps, stride,
            padding, dilation);
    slides.push_back({.taps = taps, .stride = stride, .dilation = dilation, .padding = padding});
  }
  return slides;
}

std::vector<Slide> slides_over(std::string_view operation, const Tensor& x, const Shape& window,
                               const Steppings& steps) {
  std::vector<Slide> slides = checked_slides(operation, window, steps);
  int axis = -window.rank();
  for (Slide& slide : slides) {
    slide.size = x.shape()[axis++];
    const int64_t room = slide.size + slide.padding - 1 - slide.at(0, slide.taps - 1);
    require(slide.size > 0 && room >= 0, "{}: the window {} does not fit in {}", operation, window, x);
    slide.places = room / slide.stride + 1;
  }
  return slides;
}

}  // namespace nybble
