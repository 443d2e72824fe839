// The operations that make tensors and rearrange them.
#include <limits>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

constexpr std::array kMovedTypes = {Type::F32, Type::F16, Type::BF16, Type::I32};
constexpr std::array kEdges = {Edge::kConstant, Edge::kWrap, Edge::kReflect};

Tensor any_moved(Builder& b, const Shape& shape) { return b.strided(shape, b.pick(kMovedTypes), {-100, 100}); }

void add_generated(Cases& cases) {
  for (const Type type : kMovedTypes) {
    cases.add("full", name(type),
              [=](Builder& b) { return Tensors{full(b.shape(), -2.5, type), full({70001}, 3, type)}; });
    cases.add("arange", name(type), [=](Builder&) {
      return Tensors{arange(0, 10, 1, type), arange(5, -900, -0.25, type), arange(-30000, 30000, 1, type)};
    });
  }
  cases.add("full", "infinite, and empty", [](Builder&) {
    return Tensors{full({3, 5}, -std::numeric_limits<double>::infinity()), full({4, 0}, 1), full({}, 7)};
  });
  cases.add("arange", "integers past 2^24", [](Builder& b) {
    return Tensors{b.expect(arange(16777217, 16777220, 1, Type::I32), {16777217, 16777218, 16777219}, 0), arange(3, 3)};
  });
  for (const int64_t size : {320, 321, 1}) {
    cases.add("timestep_embedding", fmt::format("size {}", size), [=](Builder& b) {
      b.set_condition(10);  // An angle of 100 has the error of its frequency a hundred times over.
      return timestep_embedding(b.strided({5}, Type::F32, {0, 100}), size);
    });
  }
}

void add_concat(Cases& cases) {
  cases.add_random("concat", 16, [](Builder& b) {
    const Shape shape = b.shape();
    const int axis = b.between(0, shape.rank() - 1);
    const Type type = b.pick(kMovedTypes);
    Tensors parts(b.between(1, 3));
    for (Tensor& part : parts) part = b.strided(shape.with(axis, b.between(1, 9)), type, {-100, 100});
    return concat(parts, axis);
  });
  cases.add("concat", "blocks",
            [](Builder& b) { return concat({b.array({3, 64}, Type::Q8_0), b.array({3, 32}, Type::Q8_0)}, -1); });
  cases.add("concat", "empty and computed parts", [](Builder& b) {
    const Tensor x = b.input({4, 7});
    return Tensors{concat({b.input({4, 0}), -x, x, b.input({4, 0})}, 1) * x.slice(1, 0, 1),
                   concat({b.input({0, 3}), b.input({0, 2})}, 1)};
  });
  cases.add_random("assign_part", 6, [](Builder& b) {
    const Tensor whole = copy(b.strided({3, 9, 40}));
    const Tensor part =
        whole.slice(1, b.between(0, 3), 9, b.between(1, 3)).slice(2, b.between(0, 9), b.between(10, 40));
    const Tensor value = b.strided(part.shape());
    return assign_part(whole, part, b.chance() ? value : part + value);
  });
}

void add_padding(Cases& cases) {
  cases.add_random("pad", 30, [](Builder& b) {
    const Shape shape = b.shape();
    std::vector<Margins> margins(b.between(1, shape.rank()));
    for (Margins& margin : margins) margin = {b.between(0, 3), b.between(0, 3)};
    margins.back() = {b.between(-shape[-1] / 2, 50), b.between(-shape[-1] / 2, 50)};
    return pad(any_moved(b, shape), margins, b.pick(kEdges), b.pick({0.0F, -3.0F}));
  });
  for (const Edge edge : kEdges) {
    cases.add("pad", fmt::format("long rows and wide margins, edge {}", static_cast<int>(edge)), [=](Builder& b) {
      return Tensors{pad(b.input({2, 70001}), {{1, 0}, {300, 5}}, edge), pad(b.input({3, 40}), {{130, 1100}}, edge),
                     pad(b.input({70000, 1}), {{1, 2}}, edge)};
    });
  }
  cases.add("pad", "empty", [](Builder& b) {
    return Tensors{pad(b.input({0, 40}), {{1, 1}, {0, 2}}), pad(b.input({2, 3}), {{-3, 0}})};
  });
  cases.add_random("roll", 12, [](Builder& b) {
    const Shape shape = b.shape();
    std::vector<int64_t> shifts(b.between(1, shape.rank()));
    for (int64_t& shift : shifts) shift = b.between(-200, 200);
    return roll(any_moved(b, shape), shifts);
  });
  cases.add_random("repeat_to", 12, [](Builder& b) {
    const Shape shape = b.shape();
    Shape larger = shape;
    for (int axis = -kMaxRank; axis < 0; ++axis) larger = larger.with(axis, shape[axis] * b.between(1, 3));
    return repeat_to(any_moved(b, shape), larger);
  });
  cases.add("repeat_to", "a column, a broadcast and nothing", [](Builder& b) {
    return Tensors{repeat_to(b.input({5, 1}), {10, 3000}), repeat_to(b.input({1}).broadcast_to({2, 40}), {2, 80}),
                   repeat_to(b.input({2, 3}), {0, 6})};
  });
}

void add_triangles(Cases& cases) {
  const auto matrices = [](Builder& b) { return any_moved(b, b.shape().with(-2, b.between(1, 70))); };
  cases.add_random("tril", 8, [=](Builder& b) { return tril(matrices(b), b.between(-5, 5)); });
  cases.add_random("triu", 8, [=](Builder& b) { return triu(matrices(b), b.between(-5, 5)); });
  cases.add("tril", "a causal mask",
            [](Builder& b) { return tril(b.input({2, 33, 1100}), 1060, -std::numeric_limits<float>::infinity()); });
  cases.add_random("diag", 6, [](Builder& b) { return diag(any_moved(b, {2, b.between(1, 3), b.between(1, 70)})); });
}

void add_resizing(Cases& cases) {
  const auto images = [](Builder& b) {
    return Shape{b.between(1, 2), b.between(1, 3), b.between(1, 30), b.between(1, 70)};
  };
  cases.add_random("resize", 10, [=](Builder& b) { return resize(any_moved(b, images(b)), images(b)); });
  for (const Filter filter : {Filter::kLinear, Filter::kCubic, Filter::kAntialiased}) {
    for (int i = 0; i < 8; ++i) {
      cases.add("resize", fmt::format("filter {}, random {}", static_cast<int>(filter), i), [=](Builder& b) {
        const bool align_corners = filter != Filter::kAntialiased && b.chance();
        return resize(b.strided(images(b), b.pick(kFloatTypes), {0, 1}), images(b), filter, align_corners);
      });
    }
    cases.add("resize", fmt::format("filter {}, far larger and smaller", static_cast<int>(filter)), [=](Builder& b) {
      return Tensors{resize(b.input({2, 3}), {40, 2100}, filter),
                     resize(b.input({90, 700}, Type::F32, {0, 1}), {3, 2}, filter),
                     resize(b.input({0, 4, 4}), {0, 8, 8}, filter)};
    });
  }
}

}  // namespace

void add_shaping_cases(Cases& cases) {
  add_generated(cases);
  add_concat(cases);
  add_padding(cases);
  add_triangles(cases);
  add_resizing(cases);
}

}  // namespace nybble::check
