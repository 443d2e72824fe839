// The operations over whole rows: sums, orders, softmax, and the norms that are made of them.
#include <limits>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
/// A sum of these does not cancel, so its relative error stays small.
constexpr Range kMostlyPositive{-1, 3};

/// Rows on both sides of the lengths at which devices change kernels, and more rows than a grid has blocks.
std::vector<Shape> row_shapes() {
  return {{70000, 3}, {5, 1},    {67, 8},   {9, 33},   {3, 2, 128}, {7, 256},
          {5, 257},   {3, 1025}, {2, 4096}, {3, 4097}, {2, 70001},  {1100000}};
}

template <class Apply>
void add_over_rows(Cases& cases, std::string_view operation, Apply apply) {
  for (const Shape& shape : row_shapes())
    cases.add(operation, to_string(shape),
              [=](Builder& b) { return apply(b, b.input(shape, Type::F32, kMostlyPositive)); });
  cases.add(operation, "no rows", [=](Builder& b) { return apply(b, b.input({0, 5})); });
  cases.add_random(operation, 8,
                   [=](Builder& b) { return apply(b, b.strided(b.shape(), b.pick(kFloatTypes), {1, 2})); });
}

void add_sums(Cases& cases) {
  add_over_rows(cases, "sum", [](Builder&, const Tensor& x) { return Tensors{sum(x, -1), sum(x)}; });
  add_over_rows(cases, "mean", [](Builder&, const Tensor& x) { return mean(x, -1); });
  add_over_rows(cases, "cumsum", [](Builder&, const Tensor& x) { return cumsum(x); });
  cases.add("sum", "a transposed view", [](Builder& b) {
    return b.expect(sum(b.input_of({3, 4}, {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}).transpose()), {78});
  });
  cases.add("sum", "other axes, a broadcast and empty rows", [](Builder& b) {
    const Tensor x = b.input({3, 40, 5}, Type::F32, kMostlyPositive);
    return Tensors{sum(x, 0), sum(x, 1), mean(x.broadcast_to({2, 3, 40, 5})), b.expect(sum(b.input({3, 0}), 1), {0})};
  });
  for (const Shape& shape : {Shape{7}, Shape{4, 500}, Shape{300001}, Shape{0}}) {
    cases.add("count_equal", to_string(shape),
              [=](Builder& b) { return count_equal(b.indices(shape, 3), b.indices(shape, 3)); });
  }
  cases.add("count_equal", "neighbours past 2^24", [](Builder& b) {
    return b.expect(count_equal(arange(1 << 30, (1 << 30) + 9, 1, Type::I32), full({9}, (1 << 30) + 1, Type::I32)),
                    {1});
  });
}

void add_orders(Cases& cases) {
  const auto both_ways = [](const Tensor& x) { return Tensors{argsort(x), argsort(x, Direction::kDescending)}; };
  add_over_rows(cases, "argmax", [](Builder&, const Tensor& x) { return argmax(x); });
  add_over_rows(cases, "argsort", [](Builder& b, const Tensor& x) {
    return argsort(x, b.pick({Direction::kAscending, Direction::kDescending}));
  });
  add_over_rows(cases, "top_k", [](Builder& b, const Tensor& x) {
    return top_k(x, std::min(x.shape()[-1], b.pick<int64_t>({1, 2, 8, 40, 2048})));
  });
  for (const int64_t width : {11, 200, 1500, 9001}) {
    const auto odd = [=](Builder& b) {
      return b.input_of({3, width},
                        {1, -0.0F, kInfinity, 0, kNan, -kInfinity, 1, -kNan, -1, 1e-40F, kInfinity, -1e-40F, 0});
    };
    const auto equal = [=](Builder& b) { return b.input_of({2, width}, {-kInfinity}); };
    const std::string what = fmt::format("ties, zeros, infinities and NaN in rows of {}", width);
    cases.add("argmax", what, [=](Builder& b) { return Tensors{argmax(odd(b)), b.expect(argmax(equal(b)), {0})}; });
    cases.add("argsort", what, [=](Builder& b) { return both_ways(odd(b)); });
    cases.add("top_k", what,
              [=](Builder& b) { return Tensors{top_k(odd(b), 7), b.expect(top_k(equal(b), 3), {0, 1, 2})}; });
  }
  for (const int64_t width : {8, 61, 256}) {
    cases.add("top_k", fmt::format("many rows of {}, apart and close", width), [=](Builder& b) {
      return Tensors{top_k(b.input({2500, width}), 8), top_k(b.input({2500, width}, Type::F32, {1, 1.002F}), 3),
                     top_k(b.input_of({2500, width}, {0, kNan, -0.0F, kInfinity, 1, -kInfinity, -1}), 5)};
    });
  }
  cases.add("top_k", "a row that rises", [](Builder& b) { return b.expect(top_k(arange(0, 5000), 2), {4999, 4998}); });
}

void add_softmax(Cases& cases) {
  add_over_rows(cases, "softmax", [](Builder&, const Tensor& x) { return softmax(x, {.scale = 2}); });
  cases.add_random("softmax", 24, [](Builder& b) {
    const Shape shape{2 * b.between(1, 2), 3 * b.between(1, 4), b.between(1, 9), b.between(1, 300)};
    const Shape masks{b.pick<int64_t>({1, 2}), b.pick<int64_t>({1, 3, shape[1]}), b.pick<int64_t>({1, shape[2]}),
                      shape[3]};
    return softmax(b.strided(shape, Type::F32, {-9, 9}), {.scale = b.pick({1.0F, 0.1F, -1.0F}),
                                                          .mask = b.strided(masks, b.pick({Type::F32, Type::F16})),
                                                          .max_bias = b.pick({0.0F, 8.0F}),
                                                          .sinks = b.chance() ? b.array({shape[1]}) : Tensor()});
  });
  cases.add("softmax", "rows that are wholly masked", [](Builder& b) {
    const Tensor mask = tril(full({40, 37}, 0, Type::F16), -3, -kInfinity);
    const Tensor x = b.input({2, 40, 37});
    return Tensors{softmax(x, {.mask = mask}), softmax(x, {.mask = mask, .sinks = b.array({2})})};
  });
  cases.add("softmax", "scores too large to exponentiate", [](Builder& b) {
    return Tensors{b.expect(softmax(b.input_of({3}, {1e30F, -1e30F, 1e30F})), {0.5, 0, 0.5}),
                   b.expect(softmax(b.input_of({4}, {-5000})), {0.25})};
  });
}

void add_norms(Cases& cases) {
  add_over_rows(cases, "l2_norm", [](Builder&, const Tensor& x) { return l2_norm(cast(x, Type::F32)); });
  cases.add("l2_norm", "shorter than epsilon",
            [](Builder& b) { return b.expect(l2_norm(b.input_of({2, 2}, {3, 4, 0, 0}), 10), {0.3, 0.4, 0, 0}); });
  cases.add_random("group_norm", 10, [](Builder& b) {
    return group_norm(b.strided({b.between(1, 3), b.between(1, 40), b.between(2, 9), b.between(4, 20)}),
                      b.between(1, 33));
  });
  cases.add("group_norm", "long groups, and nothing", [](Builder& b) {
    return Tensors{group_norm(b.input({1, 20, 64, 64}), 2), group_norm(b.input({0, 4, 3}), 2)};
  });
}

}  // namespace

void add_reduction_cases(Cases& cases) {
  add_sums(cases);
  add_orders(cases);
  add_softmax(cases);
  add_norms(cases);
}

}  // namespace nybble::check
