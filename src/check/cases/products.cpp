// Products by themselves, in every format and across the boundaries between kernels.
#include "base/arithmetic.h"
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

void add_packed(Cases& cases, Type type, int64_t tokens, int64_t outputs, int64_t width) {
  if (width % info(type).block_size != 0) return;
  cases.add("linear", fmt::format("{} [{}, {}], {} tokens", type, outputs, width, tokens),
            [=](Builder& b) { return linear(b.input({tokens, width}), b.weight({outputs, width}, type)); });
}

void add_format(Cases& cases, Type type) {
  for (const int64_t tokens : kTokenCounts) add_packed(cases, type, tokens, tokens % 2 == 0 ? 72 : 37, 768);
  for (const int64_t tokens : {1, 5, 70}) {
    for (const int64_t width : {45, 96, 256, 576, 2880}) add_packed(cases, type, tokens, 35, width);
    cases.add("linear", fmt::format("{} with one output, {} tokens", type, tokens), [=](Builder& b) {
      // One sum may cancel to nearly nothing, which leaves no size to hold its error to. So several are compared as
      // one.
      Tensors sums(12);
      for (Tensor& sum : sums) sum = linear(b.input({tokens, 512}), b.weight({1, 512}, type));
      return concat(sums, 1);
    });
    cases.add("linear", fmt::format("{} as an array, {} tokens", type, tokens),
              [=](Builder& b) { return linear(b.input({tokens, 512}), b.array({43, 512}, type, weight_range(512))); });
  }
  add_packed(cases, type, 1, 300, 4096);
  cases.add("linear", fmt::format("{} batched", type),
            [=](Builder& b) { return linear(b.strided({2, 6, 5, 256}), b.strided({2, 3, 19, 256}, type)); });
}

void add_large(Cases& cases) {
  for (const int64_t tokens : {1, 3, 20, 130}) {
    for (const Type type : {Type::Q4_K, Type::Q6_K, Type::Q8_0, Type::F16}) add_packed(cases, type, tokens, 48, 14336);
    for (const Type type : {Type::Q6_K, Type::Q4_0}) add_packed(cases, type, tokens, 9001, 256);
  }
  add_packed(cases, Type::Q8_0, 1, 70001, 64);
  add_packed(cases, Type::Q4_K, 600, 520, 1024);
  add_packed(cases, Type::Q8_0, 0, 8, 64);
}

void add_general(Cases& cases) {
  for (const Type weight : kFloatTypes) {
    for (const Order order : kOrders) {
      cases.add("linear", fmt::format("{} {}", weight, name(order)), [=](Builder& b) {
        return linear(b.strided({2, 4, 9, 70}, b.pick(kFloatTypes)), b.array({2, 33, 70}, weight, order));
      });
    }
  }
  cases.add("linear", "a vector", [](Builder& b) { return linear(b.input({64}), b.weight({10, 64}, Type::Q4_0)); });
  cases.add("linear", "no inputs", [](Builder& b) { return linear(b.input({3, 0}), b.array({5, 0})); });
  cases.add("linear", "a computed weight",
            [](Builder& b) { return linear(b.input({9, 40}), relu(b.input({70, 40}))); });
  cases.add("linear", "strided tokens", [](Builder& b) {
    return linear(b.array({3, 5, 64}, Type::F16, Order::kPadded), b.weight({9, 64}, Type::Q8_0));
  });
  cases.add_random("linear", 60, [](Builder& b) {
    const Type type = b.pick(weight_types());
    const int64_t width = round_up(b.between(16, 1300), info(type).block_size);
    const Shape x = {b.between(1, 2), b.chance() ? b.between(1, 9) : b.between(1, 80), width};
    return linear(b.input(x), b.weight({b.between(16, 200), width}, type));
  });
  cases.add_random("matmul", 20, [](Builder& b) {
    const int64_t depth = b.between(1, 150);
    return matmul(b.strided({b.pick({1, 3}), b.pick({1, 2}), b.between(1, 70), depth}, b.pick(kFloatTypes)),
                  b.strided({b.pick({1, 2}), depth, b.between(8, 70)}, b.pick(kFloatTypes)));
  });
}

}  // namespace

void add_product_cases(Cases& cases) {
  for (const Type type : weight_types()) add_format(cases, type);
  add_large(cases);
  add_general(cases);
}

}  // namespace nybble::check
