// The recurrent layers, and the triangular solver that their chunked forms use.
#include <limits>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

struct Sizes {
  int64_t sequences;
  int64_t tokens;
  int64_t heads;
  int64_t value;
  int64_t key;
};

/// The random tensors of one layer. Keys have about unit length and decays shrink, as they do in models.
struct Layer {
  Builder& b;
  Sizes sizes;
  bool is_strided;

  Tensor tensor(const Shape& shape, Range range = {}) const {
    return is_strided ? b.strided(shape, Type::F32, range) : b.array(shape, Type::F32, range);
  }
  Tensor for_heads(int64_t width, Range range = {}) const {
    return tensor({sizes.sequences, sizes.tokens, sizes.heads, width}, range);
  }
  Tensor keys(int64_t sharing = 1) const {
    return tensor({sizes.sequences, sizes.tokens, sizes.heads / sharing, sizes.key}, weight_range(sizes.key));
  }
  Tensor values() const { return for_heads(sizes.value); }
  Tensor decays() const { return for_heads(sizes.key, {0.5F, 1}); }
  Tensor strengths(Range range) const { return tensor({sizes.sequences, sizes.tokens, sizes.heads}, range); }
  Tensor state(int64_t spare = 0) const {
    return tensor({sizes.sequences + spare, sizes.heads, sizes.value, sizes.key});
  }
  Tensor transposed_state() const { return tensor({sizes.sequences, sizes.heads, sizes.key, sizes.value}); }
};

/// Mamba 1 and the delta rule of Kimi have a decay for each element of the key.
Recurrent selective(const Layer& layer, int64_t sharing, bool has_one_decay, const StateOptions& options = {}) {
  const Tensor a = layer.tensor({layer.sizes.heads, has_one_decay ? 1 : layer.sizes.key}, {-1, 0.02F});
  return ssm_scan(layer.values(), layer.strengths({-4, 2}), a, layer.keys(sharing), layer.keys(sharing),
                  layer.state(options.slots ? 2 : 0), options);
}

Recurrent delta(const Layer& layer, int64_t sharing, bool has_one_decay, const StateOptions& options = {}) {
  const Tensor gate = layer.for_heads(has_one_decay ? 1 : layer.sizes.key, {-0.5F, 0});
  return gated_delta_net(layer.keys(sharing), layer.keys(sharing), layer.values(), gate, layer.strengths({0, 1}),
                         layer.state(options.slots ? 2 : 0), options);
}

Recurrent gated(const Layer& l) {
  return gated_linear_attention(l.keys(), l.keys(), l.values(), l.decays(), l.transposed_state(), 0.125F);
}

Recurrent sixth(const Layer& l) {
  return rwkv6(l.keys(), l.keys(), l.values(), l.decays(), l.tensor({l.sizes.heads, l.sizes.key}),
               l.transposed_state());
}

Recurrent seventh(const Layer& l) {
  const Tensor a = l.keys();
  return rwkv7(l.keys(), l.keys(), l.values(), l.decays(), a, a * -0.5F, l.state());
}

Tensors both(const Recurrent& result) { return {result.output, result.state}; }

Sizes random_sizes(Builder& b) { return {b.between(1, 3), b.between(1, 12), 6, b.between(1, 40), b.between(1, 70)}; }

template <class Build>
void add_layer(Cases& cases, std::string_view operation, Build build) {
  for (const Sizes& sizes : std::vector<Sizes>{{1, 1, 6, 128, 128},
                                               {2, 33, 6, 64, 64},
                                               {1, 9, 6, 64, 256},
                                               {1, 130, 6, 16, 32},
                                               {2, 5, 330, 1, 16},
                                               {2, 0, 6, 4, 8},
                                               {0, 3, 6, 4, 8}}) {
    const Shape shape{sizes.sequences, sizes.tokens, sizes.heads, sizes.value};
    cases.add(operation, fmt::format("{} with keys of {}", shape, sizes.key),
              [=](Builder& b) { return both(build(Layer{b, sizes, false})); });
  }
  cases.add_random(operation, 6, [=](Builder& b) { return both(build(Layer{b, random_sizes(b), true})); });
}

using Selective = Recurrent (*)(const Layer& layer, int64_t sharing, bool has_one_decay, const StateOptions& options);

void add_selective(Cases& cases, std::string_view operation, Selective build) {
  add_layer(cases, operation,
            [=](const Layer& layer) { return build(layer, layer.b.pick({1, 2, 3, 6}), layer.b.chance(), {}); });
  for (int i = 0; i < 6; ++i) {
    cases.add(operation, fmt::format("slots and snapshots {}", i), [=](Builder& b) {
      const Sizes sizes = random_sizes(b);
      const StateOptions options{b.indices({sizes.sequences}, sizes.sequences + 2), b.between(1, sizes.tokens)};
      return both(build({b, sizes, false}, 2, i % 2 == 0, options));
    });
  }
  for (const float slot : {-1.0F, 3.0F}) {
    cases.add(operation, fmt::format("slot {} of 3", slot), [=](Builder& b) {
      b.expect_failure();
      return both(build({b, {1, 2, 2, 4, 16}, false}, 1, true, {b.input_of({1}, {slot}, Type::I32)}));
    });
  }
}

/// With a heavy diagonal, so that the solution does not magnify errors. The upper triangle is NaN.
Tensor solved(Builder& b, const Shape& shape) {
  const int64_t size = shape[-2];
  const Tensor rest = b.strided(shape.with(-1, size), Type::F32, weight_range(size));
  const Tensor lower =
      tril(rest + diag(b.input({size}, Type::F32, {3, 4})), 0, std::numeric_limits<float>::quiet_NaN());
  return solve_triangular(lower, b.strided(shape));
}

}  // namespace

void add_recurrent_cases(Cases& cases) {
  add_selective(cases, "ssm_scan", selective);
  add_selective(cases, "gated_delta_net", delta);
  add_layer(cases, "gated_linear_attention", gated);
  add_layer(cases, "rwkv6", sixth);
  add_layer(cases, "rwkv7", seventh);
  for (const Shape& shape :
       {Shape{1, 1}, Shape{2, 3, 64, 64}, Shape{11, 5}, Shape{3, 130, 1}, Shape{70, 300}, Shape{0, 4, 4}})
    cases.add("solve_triangular", to_string(shape), [=](Builder& b) { return solved(b, shape); });
}

void add_timed_recurrent_cases(Cases& cases) {
  const auto add = [&](std::string_view operation, std::string_view model, Sizes sizes, int passes, auto build) {
    for (const bool is_prefill : {false, true}) {
      cases.add(operation, fmt::format("{}, {}", model, is_prefill ? "512 tokens" : "1 token of many sequences"),
                [=](Builder& b) {
                  const int64_t state = sizes.heads * sizes.value * sizes.key;
                  Sizes chosen = sizes;
                  chosen.sequences = is_prefill ? 1 : b.many_rows() * 4096 / state;
                  chosen.tokens = is_prefill ? 512 : 1;
                  b.count_multiplications(passes * chosen.sequences * chosen.tokens * state);
                  const Recurrent result = build(Layer{b, chosen, false});
                  const int64_t count = result.output.shape().elements() + chosen.sequences * state;
                  return result.output.as_strided({count}, {0, 0, 0, sizeof(float)});  // Both, without copying either.
                });
    }
  };
  add("ssm_scan", "Mamba 1", {0, 0, 5120, 1, 16}, 3, [](const Layer& layer) { return selective(layer, 5120, false); });
  add("ssm_scan", "Mamba 2", {0, 0, 80, 64, 128}, 3, [](const Layer& layer) { return selective(layer, 80, true); });
  add("gated_delta_net", "Qwen3-Next", {0, 0, 32, 128, 128}, 4,
      [](const Layer& layer) { return delta(layer, 2, true); });
  add("gated_linear_attention", "heads of 64", {0, 0, 32, 64, 64}, 3, gated);
  add("rwkv6", "heads of 64", {0, 0, 32, 64, 64}, 3, sixth);
  add("rwkv7", "heads of 64", {0, 0, 32, 64, 64}, 5, seventh);
  cases.add("solve_triangular", "64 by 64", [](Builder& b) {
    const int64_t count = b.many_rows() / 4;
    b.count_multiplications(count * 64 * 64 * 32);
    return solve_triangular(b.array({count, 64, 64}, Type::F32, Range{1, 1.1F}), b.array({count, 64, 64}));
  });
}

}  // namespace nybble::check
