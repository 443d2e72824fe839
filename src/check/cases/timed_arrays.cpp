// Large cases of the operations that shape, reduce and slide windows.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

/// Too large for any cache, or a `part` of that for an operation that enlarges it.
Tensor rows(Builder& b, int64_t width = kLargeWidth, int64_t part = 1) {
  return b.array({b.many_rows() * kLargeWidth / width / part, width});
}
Tensor images(Builder& b, int64_t part = 1) { return b.array({1, b.many_rows() / 4 / part, 128, 128}); }

void add_shaping(Cases& cases) {
  cases.add("full", "F32", [](Builder& b) { return full({b.many_rows(), kLargeWidth}, 1); });
  cases.add("arange", "F32", [](Builder& b) { return arange(0, static_cast<double>(b.many_rows() * kLargeWidth)); });
  cases.add("concat", "along rows",
            [](Builder& b) { return concat({rows(b, kLargeWidth, 2), rows(b, kLargeWidth, 2)}, 1); });
  cases.add("repeat_to", "twice each way",
            [](Builder& b) { return repeat_to(rows(b, kLargeWidth / 2, 4), {b.many_rows(), kLargeWidth}); });
  cases.add("roll", "both axes", [](Builder& b) { return roll(rows(b), {3, 100}); });
  cases.add("pad", "images", [](Builder& b) { return pad(images(b), {{1, 1}, {1, 1}}); });
  cases.add("pad", "reflected", [](Builder& b) { return pad(rows(b), {{200, 200}}, Edge::kReflect); });
  cases.add("tril", "F32", [](Builder& b) {
    b.count_bytes(b.many_rows() * kLargeWidth * 6);  // Half of the input is never read.
    return tril(rows(b).reshape({-1, 1024, 1024}));
  });
  const auto add_resize = [&](std::string_view name, Filter filter) {
    cases.add("resize", name,
              [=](Builder& b) { return resize(images(b, 4), {1, b.many_rows() / 16, 256, 256}, filter); });
  };
  add_resize("nearest, doubled", Filter::kNearest);
  add_resize("linear, doubled", Filter::kLinear);
  add_resize("cubic, doubled", Filter::kCubic);
}

void add_reductions(Cases& cases) {
  for (const int64_t width : {8, 128, 4096, 1 << 23}) {
    const std::string name = fmt::format("rows of {}", width);
    cases.add("sum", name, [=](Builder& b) { return sum(rows(b, width), -1); });
    cases.add("argmax", name, [=](Builder& b) { return argmax(rows(b, width)); });
    cases.add("cumsum", name, [=](Builder& b) { return cumsum(rows(b, width)); });
  }
  cases.add("count_equal", "I32", [](Builder& b) {
    return count_equal(b.array({b.many_rows(), kLargeWidth}, Type::I32),
                       b.array({b.many_rows(), kLargeWidth}, Type::I32));
  });
  cases.add("argsort", "rows of 128", [](Builder& b) { return argsort(rows(b, 128, 16)); });
  cases.add("argsort", "rows of 131072", [](Builder& b) { return argsort(rows(b, 131072, 16)); });
  cases.add("top_k", "8 of 128", [](Builder& b) { return top_k(rows(b, 128, 16), 8); });
  cases.add("top_k", "40 of 131072", [](Builder& b) { return top_k(rows(b, 131072), 40); });
  cases.add("softmax", "rows of 128", [](Builder& b) { return softmax(rows(b, 128)); });
  cases.add("softmax", "rows of 4096, masked", [](Builder& b) {
    return softmax(rows(b).reshape({-1, 512, kLargeWidth}), {.mask = b.array({512, kLargeWidth}, Type::F16)});
  });
  cases.add("l2_norm", "rows of 128", [](Builder& b) { return l2_norm(rows(b, 128)); });
  cases.add("group_norm", "32 groups", [](Builder& b) { return group_norm(images(b), 32); });
}

void add_windows(Cases& cases) {
  const Steppings same = {{1, 1}, {1, 1}};
  const Steppings halving = {{2}, {2}};
  cases.add("im2col", "3 by 3", [=](Builder& b) { return im2col(images(b, 8), {3, 3}, same); });
  cases.add("col2im", "16 taps, stride 8",
            [](Builder& b) { return col2im(rows(b).reshape({1, -1, kLargeWidth}), {16}, {{8}}); });
  cases.add("convolve", "3 by 3, 128 channels", [=](Builder& b) {
    b.count_multiplications(int64_t{128} * 128 * 9 * 128 * 128);
    return convolve(b.array({1, 128, 128, 128}), b.array({128, 128, 3, 3}), same);
  });
  cases.add("convolve_depthwise", "3 by 3",
            [=](Builder& b) { return convolve_depthwise(images(b), b.array({b.many_rows() / 4, 3, 3}), same); });
  cases.add("max_pool", "2 by 2", [=](Builder& b) { return max_pool(images(b), {2, 2}, halving); });
  cases.add("average_pool", "2 by 2", [=](Builder& b) { return average_pool(images(b), {2, 2}, halving); });
  for (const int64_t tokens : {1, 512}) {
    cases.add("ssm_conv", fmt::format("{} tokens", tokens), [=](Builder& b) {
      return ssm_conv(b.array({b.many_rows() * kLargeWidth / 8192 / (tokens + 3), 8192, tokens + 3}),
                      b.array({8192, 4}));
    });
  }
}

}  // namespace

void add_timed_array_cases(Cases& cases) {
  add_shaping(cases);
  add_reductions(cases);
  add_windows(cases);
  cases.add("swiglu_clamped", "F32", [](Builder& b) { return swiglu_clamped(rows(b), rows(b), 7, 1.702F, 1); });
  cases.add("adamw_step", "F32", [](Builder& b) {
    const auto part = [&] { return b.array({b.many_rows() / 2, kLargeWidth}, Type::F32, Range{0, 1}); };
    b.count_bytes(7 * b.many_rows() / 2 * kLargeWidth * 4);
    return adamw_step(part(), part(), part(), part(), b.array_of({7}, {1e-3F, 0.9F, 0.99F, 1e-8F, 0, 1, 1}));
  });
}

}  // namespace nybble::check
