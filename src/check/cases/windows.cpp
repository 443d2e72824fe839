// The operations on sliding windows.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

/// A random window, and the sizes of an input in which it fits.
struct Sliding {
  Sliding(Builder& b, int64_t axes) {
    std::vector<int64_t> taps;
    for (int64_t axis = 0; axis < axes; ++axis) {
      taps.push_back(b.between(1, axes == 1 ? 7 : 3));
      steps.push_back({b.between(1, 3), b.between(0, taps.back() / 2), b.pick({1, 1, 2})});
      sizes.push_back((taps.back() - 1) * steps.back().dilation + b.between(2, axis + 1 == axes ? 90 : 6));
    }
    window = Shape(taps);
  }
  explicit Sliding(Builder& b) : Sliding(b, b.between(1, 2)) {}

  Shape input(const std::vector<int64_t>& first) const { return joined(first, sizes); }
  Shape weight(const std::vector<int64_t>& first) const { return joined(first, {window.begin(), window.end()}); }
  static Shape joined(std::vector<int64_t> first, const std::vector<int64_t>& rest) {
    first.insert(first.end(), rest.begin(), rest.end());
    return Shape(first);
  }

  Shape window;
  Steppings steps;
  std::vector<int64_t> sizes;
};

Tensor floats(Builder& b, const Shape& shape) { return b.strided(shape, b.pick({Type::F32, Type::F32, Type::F16})); }

void add_columns(Cases& cases) {
  cases.add_random("im2col", 16, [](Builder& b) {
    const Sliding s(b);
    return im2col(floats(b, s.input({b.between(1, 3), b.between(1, 5)})), s.window, s.steps);
  });
  cases.add("im2col", "many channels, one place, and an empty batch", [](Builder& b) {
    return Tensors{im2col(b.input({1, 700, 9}), {3}, {{1, 1}}), im2col(b.input({2, 1, 40}), {40}, {{9, 2}}),
                   im2col(b.input({2, 1, 5, 3}), {1, 3}, {{2, 2}, {}}), im2col(b.input({0, 2, 5}), {3})};
  });
  cases.add_random("im2col_3d", 6, [](Builder& b) {
    const Sliding s(b, 3);
    return im2col_3d(floats(b, s.input({6})), b.pick({1, 2, 3, 6}), s.window, s.steps);
  });
  cases.add_random("col2im", 12, [](Builder& b) {
    const Sliding s(b);
    const Shape shape = s.input({b.between(1, 2)});
    return col2im(floats(b, Sliding::joined({shape.begin(), shape.end()}, {3 * s.window.elements()})), s.window,
                  s.steps);
  });
  cases.add("col2im", "a long signal", [](Builder& b) { return col2im(b.input({1, 700, 32}), {16}, {{8, 4}}); });
}

void add_convolutions(Cases& cases) {
  cases.add_random("convolve", 12, [](Builder& b) {
    const Sliding s(b);
    const int64_t channels = b.between(1, 20);
    return convolve(floats(b, s.input({b.between(1, 2), channels})), floats(b, s.weight({b.between(1, 20), channels})),
                    s.steps);
  });
  cases.add("convolve", "no channels", [](Builder& b) { return convolve(b.input({2, 0, 5}), b.input({3, 0, 2})); });
  cases.add_random("convolve_3d", 4, [](Builder& b) {
    const Sliding s(b, 3);
    return convolve_3d(floats(b, s.input({6})), floats(b, s.weight({12})), b.pick({2, 3}), s.steps);
  });
  cases.add_random("convolve_transposed", 10, [](Builder& b) {
    const Sliding s(b);
    const int64_t channels = b.between(1, 9);
    return convolve_transposed(floats(b, s.input({b.between(1, 2), channels})),
                               floats(b, s.weight({channels, b.between(1, 5)})), s.steps);
  });
  cases.add_random("convolve_depthwise", 16, [](Builder& b) {
    const Sliding s(b);
    const int64_t channels = b.between(1, 9);
    return convolve_depthwise(floats(b, s.input({b.between(1, 3), channels})), floats(b, s.weight({channels})),
                              s.steps);
  });
  for (const int64_t tokens : {1, 2, 9, 70}) {
    cases.add("ssm_conv", fmt::format("{} tokens", tokens), [=](Builder& b) {
      return Tensors{ssm_conv(b.input({2, 1537, 3 + tokens}), b.array({1537, 4})),
                     ssm_conv(b.input({3, 5, 8 + tokens}), b.array({5, 9}))};
    });
  }
}

void add_pools(Cases& cases) {
  cases.add_random("max_pool", 12, [](Builder& b) {
    const Sliding s(b);
    return max_pool(b.strided(s.input({2, b.between(1, 5)}), b.pick(kFloatTypes), {-9, 1}), s.window, s.steps);
  });
  cases.add_random("average_pool", 16, [](Builder& b) {
    const Sliding s(b);
    return average_pool(floats(b, s.input({b.between(1, 5)})), s.window, s.steps, b.chance());
  });
  cases.add("average_pool", "windows of nothing but padding, and no planes", [](Builder& b) {
    const Tensor x = b.input({2, 3, 40});
    return Tensors{average_pool(x, {1, 2}, {{1, 2}, {1, 3}}, false), average_pool(x, {1, 2}, {{1, 2}, {1, 3}}),
                   average_pool(b.input({0, 4}), {2}, {})};
  });
}

}  // namespace

void add_window_cases(Cases& cases) {
  add_columns(cases);
  add_convolutions(cases);
  add_pools(cases);
}

}  // namespace nybble::check
