// Copies, conversions, and rows by index.
#include "check/cases.h"

namespace nybble::check {
namespace {

constexpr std::array kPlainTypes = {Type::F32, Type::F16, Type::BF16, Type::F64,
                                    Type::I8,  Type::I16, Type::I32,  Type::I64};

void add_copies(Cases& cases) {
  for (const Type type : kPlainTypes) {
    for (const Order order : kOrders) {
      cases.add("copy", fmt::format("{} {}", type, name(order)),
                [=](Builder& b) { return copy(b.array({2, 3, 37, 72}, type, {-100, 100}, order)); });
    }
  }
  for (const Type type : {Type::Q8_0, Type::Q4_K, Type::MXFP4})
    cases.add("copy", name(type), [=](Builder& b) { return copy(b.array({3, 5, 512}, type, Order::kPadded)); });
  cases.add("copy", "every axis moved", [](Builder& b) { return copy(b.input({33, 5, 7, 40}).permute({3, 2, 1, 0})); });
  cases.add_random("copy", 20, [](Builder& b) {
    const Shape shape{b.between(1, 3), b.between(1, 3), b.between(1, 150), b.between(1, 150)};
    const Tensor x = b.strided(shape, b.pick(kPlainTypes), {-100, 100});
    return copy(x.transpose(b.between(0, 3), b.between(0, 3)));
  });
  cases.add("copy", "broadcast", [](Builder& b) { return copy(b.input({3, 1, 20}).broadcast_to({2, 3, 9, 20})); });
  cases.add("copy", "empty", [](Builder& b) { return copy(b.input({4, 0, 3})); });
  cases.add_random("assign", 16, [](Builder& b) {
    const Shape shape = b.shape();
    return assign(b.strided(shape, b.pick(kFloatTypes)), b.strided(b.chance() ? shape : Shape{shape[-1]}));
  });
  cases.add("assign", "over itself, shifted", [](Builder& b) {
    const Tensor x = b.array({40, 64});
    return assign(x.slice(0, 1, 40), x.slice(0, 0, 39));
  });
  cases.add_random("assign", 6, [](Builder& b) {
    const Shape shape = b.shape();
    const Tensor x = b.strided(shape);
    return assign(x, (b.strided(shape) - x) * b.input({shape[-1]}) + x);
  });
  cases.add("assign", "between two reads", [](Builder& b) {
    const Tensor x = b.array({5, 33});
    const Tensor before = x * 2;
    const Tensor written = assign(x, b.input({5, 33}));
    return Tensors{before + written, written};
  });
}

void add_casts(Cases& cases) {
  for (const Type from : kPlainTypes) {
    for (const Type to : kPlainTypes) {
      if (from == to) continue;
      cases.add("cast", fmt::format("{} to {}", from, to),
                [=](Builder& b) { return cast(b.array({5, 136}, from, Range{-300, 300}), to); });
    }
  }
  cases.add("cast", "saturation", [](Builder& b) {
    const Tensor x = b.input_of({6}, {3e9F, -3e9F, 70000, -70000, 1e-7F, -0.9F});
    return Tensors{cast(x, Type::I32), cast(x, Type::F16), cast(x, Type::I16)};
  });
  cases.add("cast", "integers past 24 bits", [](Builder& b) {
    const Tensor x = b.input({64}, Type::I32, {-2e9F, 2e9F});
    const Tensor odd = b.array_of_bytes({1}, Type::I32, Bytes(4, std::byte{0x55}));
    return Tensors{cast(x, Type::I64), cast(odd, Type::I64), cast(odd, Type::F64)};
  });
  for (const Type type : kCacheTypes) {
    if (!is_quantized(type)) continue;
    cases.add("cast", fmt::format("to {}", type), [=](Builder& b) {
      return Tensors{cast(b.input({7, 160}), type), cast(b.strided({2, 3, 96}, Type::F16), type),
                     cast(b.input_of({64}, {0}), type)};
    });
  }
  for (const Type type : weight_types()) {
    if (!is_quantized(type)) continue;
    cases.add("cast", fmt::format("from {}", type), [=](Builder& b) {
      const int64_t block = info(type).block_size;
      return Tensors{cast(b.array({7, 5 * block}, type), Type::F32),
                     cast(b.strided({2, 3, 3 * block}, type), Type::F16)};
    });
  }
}

void add_get_rows(Cases& cases) {
  for (const Type type : weight_types()) {
    cases.add("get_rows", fmt::format("{} packed", type),
              [=](Builder& b) { return get_rows(b.weight({301, 768}, type), b.indices({b.pick({1, 37, 200})}, 301)); });
    cases.add("get_rows", fmt::format("{} batched", type),
              [=](Builder& b) { return get_rows(b.strided({2, 3, 11, 256}, type), b.indices({2, 3, 5}, 11)); });
  }
  for (const Type type : {Type::F32, Type::F16, Type::Q8_0, Type::Q5_0}) {
    cases.add("get_rows", fmt::format("{} of odd width", type), [=](Builder& b) {
      return get_rows(b.weight({19, is_float(type) ? 45 : 96}, type), b.indices({2, 4}, 19, Type::I64));
    });
  }
  for (const Type type : {Type::I8, Type::I16, Type::I64}) {
    cases.add("get_rows", name(type),
              [=](Builder& b) { return get_rows(b.strided({9, 100}, type, {-99, 99}), b.indices({20}, 9)); });
  }
  cases.add("get_rows", "integers",
            [](Builder& b) { return get_rows(b.array({9, 5}, Type::I32, Range{-1e9F, 1e9F}), b.indices({20}, 9)); });
  cases.add("get_rows", "strided indices", [](Builder& b) {
    return get_rows(b.input({3, 9, 40}), b.array({3, 6}, Type::I32, {0, 9}, Order::kTransposed));
  });
  cases.add("get_rows", "no indices", [](Builder& b) { return get_rows(b.array({9, 40}), b.indices({0}, 9)); });
}

void add_set_rows(Cases& cases) {
  for (const Type type : kCacheTypes) {
    for (const Type index : {Type::I32, Type::I64}) {
      cases.add("set_rows", fmt::format("{} by {}", type, index), [=](Builder& b) {
        return set_rows(b.array({70, 192}, type), b.distinct_indices({13}, 70, index), b.input({13, 192}));
      });
    }
    cases.add("set_rows", fmt::format("{} batched", type), [=](Builder& b) {
      return set_rows(b.strided({2, 4, 9, 64}, type), b.distinct_indices({2, 5}, 9), b.strided({2, 4, 5, 64}));
    });
  }
  cases.add("set_rows", "many", [](Builder& b) {
    return set_rows(b.array({70, 1024}, Type::F16), b.distinct_indices({40}, 70), b.input({40, 1024}));
  });
  cases.add("set_rows", "rows of one element", [](Builder& b) {
    return set_rows(b.array({900, 1}, Type::F16), b.distinct_indices({500}, 900), b.input({500, 1}));
  });
  cases.add("set_rows", "strided indices", [](Builder& b) {
    return set_rows(b.array({9, 45}), b.array_of({4}, {8, 0, 3, 5}, Type::I64, Order::kStepped), b.input({4, 45}));
  });
  cases.add("set_rows", "then read", [](Builder& b) {
    const Tensor table = set_rows(b.array({9, 40}), b.distinct_indices({4}, 9), b.input({4, 40}));
    return get_rows(table, b.indices({12}, 9));
  });
}

void add_wrong_indices(Cases& cases) {
  for (const float index : {-1.0F, 9.0F, 2e9F}) {
    const auto add = [&](std::string_view operation, std::string_view kind, Tensor (*use)(Builder&, const Tensor&)) {
      cases.add(operation, fmt::format("{} at index {}", kind, index), [=](Builder& b) {
        b.expect_failure();
        return use(b, b.input_of({2}, {3, index}, Type::I32));
      });
    };
    add("get_rows", "an array", [](Builder& b, const Tensor& at) { return get_rows(b.array({9, 64}), at); });
    add("get_rows", "a weight",
        [](Builder& b, const Tensor& at) { return get_rows(b.weight({9, 64}, Type::Q8_0), at); });
    add("set_rows", "F16",
        [](Builder& b, const Tensor& at) { return set_rows(b.array({9, 64}, Type::F16), at, b.input({2, 64})); });
    add("set_rows", "Q8_0",
        [](Builder& b, const Tensor& at) { return set_rows(b.array({9, 64}, Type::Q8_0), at, b.input({2, 64})); });
    add("projection", "a cache write", [](Builder& b, const Tensor& at) {
      return set_rows(b.array({9, 64}, Type::F16), at, linear(b.input({2, 256}), b.weight({64, 256}, Type::Q8_0)));
    });
  }
}

}  // namespace

void add_copy_cases(Cases& cases) {
  add_copies(cases);
  add_casts(cases);
  add_get_rows(cases);
  add_set_rows(cases);
  add_wrong_indices(cases);
}

}  // namespace nybble::check
