// Every scalar function, and the ways in which a Map's operands can lie.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

struct Unary {
  std::string_view name;
  Tensor (*apply)(const Tensor&);
  Range range = {-5, 5};
};

struct Binary {
  std::string_view name;
  Tensor (*apply)(const Tensor&, const Tensor&);
};

constexpr Range kPositive = {0.25F, 4};

constexpr auto kUnary = std::to_array<Unary>({
    {"negate", [](const Tensor& x) { return -x; }},
    {"scale", [](const Tensor& x) { return scale(x, 1.5F, -0.25F); }},
    {"clamp", [](const Tensor& x) { return clamp(x, -1, 2); }},
    {"abs", abs},
    {"sign", sign},
    {"step", step},
    {"floor", floor},
    {"ceil", ceil},
    {"round", round},
    {"trunc", trunc},
    {"square", square},
    {"sqrt", sqrt, kPositive},
    {"exp", exp},
    {"expm1", expm1},
    {"log", log, kPositive},
    {"sin", sin},
    {"cos", cos},
    {"tanh", tanh},
    {"relu", relu},
    {"leaky_relu", [](const Tensor& x) { return leaky_relu(x, 0.1F); }},
    {"elu", elu},
    {"sigmoid", sigmoid},
    {"hard_sigmoid", hard_sigmoid},
    {"hard_swish", hard_swish},
    {"softplus", softplus},
    {"silu", [](const Tensor& x) { return silu(x); }},
    {"gelu", gelu},
    {"gelu_erf", gelu_erf},
    {"gelu_quick", gelu_quick},
    {"xielu", [](const Tensor& x) { return xielu(x, 0.8F, 0.7F, 0.5F, -1e-6F); }},
});

constexpr auto kBinary = std::to_array<Binary>({
    {"add", [](const Tensor& a, const Tensor& b) { return a + b; }},
    {"subtract", [](const Tensor& a, const Tensor& b) { return a - b; }},
    {"multiply", [](const Tensor& a, const Tensor& b) { return a * b; }},
    {"divide", [](const Tensor& a, const Tensor& b) { return a / b; }},
});

/// `shape` with some of its sizes made one.
Shape thinned(Builder& b, Shape shape) {
  for (int axis = 0; axis < shape.rank(); ++axis) shape = b.between(0, 2) == 0 ? shape.with(axis, 1) : shape;
  return shape;
}

void add_unary(Cases& cases, const Unary& unary) {
  const std::string_view operation = unary.name;
  const float least = unary.range.low < 0 ? -1 : 1e-3F;
  for (const Type type : kFloatTypes)
    cases.add(operation, name(type), [=](Builder& b) { return unary.apply(b.input({3, 701}, type, unary.range)); });
  cases.add(operation, "many", [=](Builder& b) { return unary.apply(b.input({33, 1024}, Type::F32, unary.range)); });
  cases.add_random(operation, 2,
                   [=](Builder& b) { return unary.apply(b.strided(b.shape(), b.pick(kFloatTypes), unary.range)); });
  cases.add(operation, "near zero",
            [=](Builder& b) { return unary.apply(b.input({257}, Type::F32, {least * 1e-4F, 1e-4F})); });
  cases.add(operation, "far from zero",
            [=](Builder& b) { return unary.apply(b.input({257}, Type::F32, {least * 200, 80})); });
  cases.add(operation, "zero and halves", [=](Builder& b) {
    const float sign = unary.range.low < 0 ? -1 : 1;
    return unary.apply(b.input_of({8}, {0, 0.5F, 1.5F, 2.5F, sign * 0.5F, sign * 2.5F, 0.49999997F, 3}));
  });
}

void add_binary(Cases& cases, const Binary& binary) {
  const auto add = [&](std::string_view name, const Shape& left, const Shape& right, Type first = Type::F32,
                       Type second = Type::F32) {
    cases.add(binary.name, name, [=](Builder& b) {
      return binary.apply(b.input(left, first, {-9, 9}), b.array(right, second, Range{1, 9}));
    });
  };
  for (const Type first : {Type::F32, Type::F16, Type::BF16, Type::I32}) {
    for (const Type second : {Type::F32, Type::F16, Type::BF16, Type::I32})
      add(fmt::format("{} and {}", first, second), {5, 136}, {5, 136}, first, second);
  }
  add("a row", {2, 9, 256}, {256});
  add("a column", {2, 9, 256}, {9, 1});
  add("a number", {1001}, {});
  add("both broadcast", {3, 1, 5, 1}, {4, 1, 33});
  add("short rows", {3000, 3}, {3});
  add("many", {3, 40, 300}, {40, 1}, Type::F16, Type::BF16);
  cases.add(binary.name, "many, strided", [=](Builder& b) {
    const Shape shape{3, b.between(40, 300), b.between(280, 600)};
    return binary.apply(b.strided(shape, b.pick(kFloatTypes)), b.strided(shape, b.pick(kFloatTypes), kPositive));
  });
  add("empty", {0, 7}, {7});
  cases.add_random(binary.name, 12, [=](Builder& b) {
    const Shape shape = b.shape();
    return binary.apply(b.strided(thinned(b, shape), b.pick(kFloatTypes)),
                        b.strided(thinned(b, shape), b.pick(kFloatTypes), kPositive));
  });
}

void add_chains(Cases& cases) {
  const auto gate = [&](std::string_view name, Tensor (*activation)(const Tensor&)) {
    cases.add("gate", name, [=](Builder& b) {
      const Tensor both = b.input({9, 2 * 200}, Type::F32, {-4, 4});
      return activation(both.slice(-1, 0, 200)) * both.slice(-1, 200, 400);
    });
  };
  gate("relu", relu);
  gate("gelu", gelu);
  gate("gelu_erf", gelu_erf);
  gate("silu", [](const Tensor& x) { return silu(x); });
  cases.add("chain", "the value comes second", [](Builder& b) {
    return b.input({7, 50}) / (b.array({50}, Type::F16, Range{3, 4}) - tanh(b.input({7, 50})));
  });
  cases.add("chain", "longer than one pass", [](Builder& b) {
    Tensor x = b.input({3, 333});
    for (int i = 0; i < 5; ++i) x = tanh(x * b.array({333})) + b.strided({3, 333});
    return x;
  });
  cases.add("chain", "between conversions", [](Builder& b) {
    return cast(silu(cast(b.input({5, 64}, Type::BF16), Type::F32)) * b.input({5, 1}), Type::F16);
  });
  cases.add("chain", "a value used twice", [](Builder& b) {
    const Tensor y = exp(b.input({4, 99}));
    return Tensors{y, y * y + 1};
  });
  cases.add("chain", "into a view", [](Builder& b) {
    return assign(b.array({6, 100}).slice(1, 10, 74), relu(b.input({6, 64})) + b.input({64}));
  });
  cases.add("chain", "into blocks", [](Builder& b) { return cast(b.input({6, 64}) * b.input({64}), Type::Q8_0); });
  cases.add("chain", "from blocks",
            [](Builder& b) { return cast(b.array({6, 64}, Type::Q4_0), Type::F32) * b.input({6, 1}); });
  cases.add("chain", "many elements", [](Builder& b) { return sigmoid(b.input({301, 1001})) * b.input({1001}); });
}

}  // namespace

void add_elementwise_cases(Cases& cases) {
  for (const Binary& binary : kBinary) add_binary(cases, binary);
  for (const Unary& unary : kUnary) add_unary(cases, unary);
  add_chains(cases);
}

void add_timed_elementwise_cases(Cases& cases) {
  for (const Binary& binary : kBinary)
    cases.add(binary.name, "F32", [=](Builder& b) { return binary.apply(large(b), large(b)); });
  for (const Unary& unary : kUnary)
    cases.add(unary.name, "F32", [=](Builder& b) { return unary.apply(large(b, Type::F32, unary.range)); });
  cases.add("add", "F16", [](Builder& b) { return large(b, Type::F16) + large(b, Type::F16); });
  cases.add("multiply", "by a row", [](Builder& b) { return large(b) * b.array({kLargeWidth}); });
  cases.add("divide", "by a column", [](Builder& b) { return large(b) / b.array({b.many_rows(), 1}); });
  cases.add("silu", "BF16", [](Builder& b) { return silu(large(b, Type::BF16)); });
  cases.add("cos", "100 small steps", [](Builder& b) {
    Tensor x = b.array({64});
    for (int i = 0; i < 100; ++i) x = cos(x * b.array({1})).slice(0, 0, 64);  // A view ends a chain.
    return x;
  });
  cases.add("gate", "silu", [](Builder& b) { return silu(large(b)) * large(b); });
}

}  // namespace nybble::check
