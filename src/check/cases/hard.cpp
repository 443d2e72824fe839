// Kinds of input that have broken other engines, with results worked out on paper.
#include <limits>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

/// More than a GPU's grid holds along any axis but its first.
constexpr int64_t kPastGrid = 70000;

void add_products(Cases& cases, int64_t tokens) {
  const auto add = [&](std::string_view name, const auto& build) {
    cases.add("hard", fmt::format("{}, {} tokens", name, tokens), build);
  };
  add("an odd number of blocks", [=](Builder& b) {
    std::vector<float> row(64, 0);
    row.resize(96, 127);
    return b.expect(linear(b.input_of({tokens, 96}, row), b.weight_of({3, 96}, {1}, Type::IQ4_NL)), {4064}, 1e-3);
  });
  add("rows that end inside a vector", [=](Builder& b) {
    return b.expect(linear(b.array_of({tokens, 45}, {1}), b.array_of({70, 45}, {1}, Type::F16)), {45});
  });
  add("sums past the F16 range", [=](Builder& b) {
    return b.expect(linear(b.input_of({tokens, 256}, {200}), b.weight_of({64, 256}, {2}, Type::Q8_0)), {102400}, 1e-3);
  });
  for (const float value : {3000.0F, 100000.0F}) {
    add(fmt::format("activations of {}", value), [=](Builder& b) {
      const Tensor weight = b.weight_of({32, 256}, {-1, 2}, Type::Q4_K);
      return b.expect(linear(b.input_of({tokens, 256}, {value}), weight), {128.0 * value}, 0.02);
    });
  }
  for (const Type type : {Type::F16, Type::BF16, Type::Q8_0}) {
    add(fmt::format("{} times rows of zero, 1e-9 and 1e9", type), [=](Builder& b) {
      const Tensor sizes = b.input_of({tokens, 1}, {1e9F, 1e-9F, 0, 1});
      return linear(b.input({tokens, 256}) * sizes, b.weight({40, 256}, type)) / (sizes + 1e-20F);
    });
  }
  add("a gate past the F16 range", [=](Builder& b) {
    const Tensor x = b.input({tokens, 256}, Type::F32, {-3000, 3000});
    const Tensor gate = relu(linear(x, b.weight({256, 256}, Type::Q8_0)));
    return linear(gate * linear(x, b.weight({256, 256}, Type::Q8_0)), b.weight({64, 256}, Type::Q8_0));
  });
}

/// A table whose first and last rows are 2^31 bytes apart. Only those two are written, so it takes little memory.
struct FarRows {
  static constexpr int64_t kWidth = 64;
  static constexpr int64_t kLast = (int64_t{1} << 31) / (kWidth * sizeof(float));

  explicit FarRows(Builder& b) : table(b.device().zeros({kLast + 1, kWidth})), values(b.uniform(2 * kWidth)) {
    b.device().write(table, std::as_bytes(std::span(values).first(kWidth)));
    b.device().write(table, std::as_bytes(std::span(values).last(kWidth)), kLast);
  }
  Tensor ends() const { return table.slice(0, 0, kLast + 1, kLast); }

  Tensor table;
  std::vector<float> values;
};

Tensor copy_far_rows(Builder& b) {
  const FarRows far(b);
  return b.expect(copy(far.ends()), {far.values.begin(), far.values.end()}, 0);
}

Tensors use_far_rows(Builder& b) {
  const FarRows far(b);
  const Tensor x = far.ends();
  return {copy(x.transpose()),
          cast(x, Type::F16),
          tanh(x) + x,
          rms_norm(x),
          pad(x, {{1, 1}, {2, 0}}),
          linear(x, b.weight({8, FarRows::kWidth}, Type::F32)),
          get_rows(far.table, b.input_of({3}, {FarRows::kLast, 0, FarRows::kLast}, Type::I32))};
}

Tensor attend_to_nothing(Builder& b, int64_t tokens) {
  std::vector<float> mask(300, -std::numeric_limits<float>::infinity());
  mask.resize(600, 0);
  const Tensor cache = b.array_of({300, 1, 64}, {1}, Type::F16);
  std::vector<double> wanted(64, 0);
  wanted.resize(128, 1);
  return b.expect(
      attention(b.input({tokens, 1, 64}), cache, cache, {.mask = b.input_of({tokens, 300}, mask, Type::F16)}), wanted);
}

}  // namespace

void add_hard_cases(Cases& cases) {
  for (const int64_t tokens : {1, 8, 33, 512}) add_products(cases, tokens);
  cases.add("hard", "a row stride of 2^31 bytes", copy_far_rows);
  cases.add("hard", "other operations on rows 2^31 bytes apart", use_far_rows);
  for (const int64_t tokens : {1, 2, 70}) {
    cases.add("hard", fmt::format("every key masked, {} tokens", tokens),
              [=](Builder& b) { return attend_to_nothing(b, tokens); });
  }
  cases.add("hard", "a norm of 70,000 rows",
            [](Builder& b) { return b.expect(rms_norm(b.input_of({kPastGrid, 1, 8}, {3})), {1}); });
  cases.add("hard", "a gather of 70,000 rows", [](Builder& b) {
    const Tensor indices = b.indices({kPastGrid}, 50);
    return Tensors{get_rows(b.array({50, 8}), indices), get_rows(b.weight({50, 32}, Type::Q8_0), indices)};
  });
  cases.add("hard", "70,000 rows set, turned and added", [](Builder& b) {
    const Tensor x = rope(b.input({kPastGrid, 1, 4}), random_rotation(b, kPastGrid, 2)) + b.input({kPastGrid, 1, 1});
    return set_rows(b.array({kPastGrid, 4}), b.distinct_indices({kPastGrid}, kPastGrid), x.reshape({-1, 4}));
  });
  cases.add("hard", "70,000 tokens and 70,000 matrices", [](Builder& b) {
    return Tensors{linear(b.input({kPastGrid, 32}), b.weight({3, 32}, Type::Q8_0)),
                   linear(b.input({kPastGrid, 1, 4}), b.array({kPastGrid, 2, 4}))};
  });
}

}  // namespace nybble::check
