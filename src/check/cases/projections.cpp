// Every form of the main fusion. See graph/ops/projection.h.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

/// The formats of up to three products that share an input, and a width that all of them can have.
struct Mix {
  Type first;
  Type second;
  Type third;
  int64_t width;
};

constexpr auto kMixes = std::to_array<Mix>({{Type::Q4_K, Type::Q4_K, Type::Q6_K, 512},
                                            {Type::Q8_0, Type::Q8_0, Type::Q8_0, 576},
                                            {Type::F16, Type::F16, Type::F16, 200},
                                            {Type::IQ2_XS, Type::Q5_0, Type::BF16, 256},
                                            {Type::F32, Type::IQ4_NL, Type::Q4_1, 96}});

/// An input, and the pieces that a form puts around its products.
struct Site {
  Builder& b;
  Mix mix;
  int64_t tokens;
  Tensor x = b.input({tokens, mix.width}, Type::F32, {-1, 2});

  Tensor rms() const { return rms_norm(x, gain(b, mix.width)); }
  Tensor layer() const { return layer_norm(x, gain(b, mix.width), b.array({mix.width})); }
  Tensor product(const Tensor& in, Type type, int64_t outputs, bool biased = false) const {
    return linear(in, b.weight({outputs, mix.width}, type), biased ? b.array({outputs}) : Tensor());
  }
  Tensor cached(const Tensor& y, Type type, const Tensor& rows) const {
    const int64_t width = y.shape().elements() / tokens;
    return set_rows(b.array({tokens + 5, width}, type), rows, y.reshape({tokens, width}));
  }
};

struct Heads {
  int64_t size;
  int64_t pairs;
  Pairing pairing;
  Type cache;
  bool biased;
  bool is_normalized = false;
};

Tensors query_key_value(const Site& s, const Heads& heads) {
  const Rotation angles = random_rotation(s.b, s.tokens, heads.pairs);
  const Tensor rows = s.b.distinct_indices({s.tokens}, s.tokens + 5, heads.biased ? Type::I64 : Type::I32);
  const Tensor in = heads.biased ? s.layer() : s.rms();
  const auto turned = [&](Type type, int64_t count) {
    const Tensor y = s.product(in, type, count * heads.size, heads.biased).reshape({s.tokens, count, heads.size});
    return rope(heads.is_normalized ? rms_norm(y, gain(s.b, heads.size)) : y, angles, heads.pairing);
  };
  return {turned(s.mix.first, 3), s.cached(turned(s.mix.second, heads.is_normalized ? 2 : 1), heads.cache, rows),
          s.cached(s.product(in, s.mix.third, heads.size, heads.biased), heads.cache, rows)};
}

struct Form {
  std::string_view name;
  Tensors (*build)(const Site&);
};

constexpr auto kForms = std::to_array<Form>({
    {"rms_norm", [](const Site& s) { return Tensors{s.product(s.rms(), s.mix.third, 77)}; }},
    {"bare norm", [](const Site& s) { return Tensors{s.product(layer_norm(s.x), s.mix.first, 40)}; }},
    {"layer_norm, bias, gelu",
     [](const Site& s) { return Tensors{gelu(s.product(s.layer(), s.mix.first, 90, true))}; }},
    {"residual", [](const Site& s) { return Tensors{s.b.input({s.tokens, 64}) + s.product(s.x, s.mix.third, 64)}; }},
    {"bias, its own input as residual",
     [](const Site& s) { return Tensors{s.product(s.x, s.mix.second, s.mix.width, true) + s.x}; }},
    {"gate",
     [](const Site& s) {
       const Tensor in = s.rms();
       const Tensor gate = silu(s.product(in, s.mix.first, 96));
       return Tensors{gate * s.product(in, s.mix.first, 96)};
     }},
    {"mixed gate, biases, residual",
     [](const Site& s) {
       const Tensor up = s.product(s.x, s.mix.third, 45, true);
       return Tensors{up * gelu_erf(s.product(s.x, s.mix.second, 45, true)) + s.b.input({s.tokens, 45})};
     }},
    {"adjacent rope", [](const Site& s) { return query_key_value(s, {64, 32, Pairing::kAdjacent, Type::F16, false}); }},
    {"rope by halves",
     [](const Site& s) { return query_key_value(s, {128, 64, Pairing::kHalves, Type::BF16, false}); }},
    {"partial adjacent rope",
     [](const Site& s) { return query_key_value(s, {40, 6, Pairing::kAdjacent, Type::F32, true}); }},
    {"partial rope by halves",
     [](const Site& s) { return query_key_value(s, {80, 10, Pairing::kHalves, Type::F16, true}); }},
});

void add_special(Cases& cases, int64_t tokens) {
  const auto add = [&](std::string_view name, Tensors (*build)(const Site&)) {
    cases.add("projection", fmt::format("{}, {} tokens", name, tokens),
              [=](Builder& b) { return build({b, kMixes[0], tokens}); });
  };
  add("a quantized cache",
      [](const Site& s) { return query_key_value(s, {64, 32, Pairing::kAdjacent, Type::Q8_0, false}); });
  add("norms of heads",
      [](const Site& s) { return query_key_value(s, {128, 64, Pairing::kHalves, Type::F16, false, true}); });
  add("norms of wide heads, partial rope, a quantized cache",
      [](const Site& s) { return query_key_value(s, {288, 40, Pairing::kAdjacent, Type::Q5_1, true, true}); });
  add("norms of odd heads",
      [](const Site& s) { return query_key_value(s, {50, 25, Pairing::kHalves, Type::BF16, true, true}); });
  add("weights that are arrays", [](const Site& s) {
    const Tensor in = s.rms();
    const auto product = [&](Type type) {
      return linear(in, s.b.array({50, s.mix.width}, type, weight_range(s.mix.width)));
    };
    return Tensors{relu(product(Type::Q4_K)) * product(Type::Q8_0), product(Type::F16)};
  });
  add("the norm is needed too", [](const Site& s) {
    const Tensor in = s.rms();
    return Tensors{in, leaky_relu(s.product(in, s.mix.first, 40), 0.2F)};
  });
  add("every stage", [](const Site& s) {
    const Tensor in = s.layer();
    const Tensor gated = tanh(s.product(in, s.mix.first, 64, true)) * s.product(in, s.mix.third, 64, true);
    const Tensor turned = rope(gated.reshape({s.tokens, 2, 32}), random_rotation(s.b, s.tokens, 16), Pairing::kHalves);
    return Tensors{
        s.cached(turned + s.b.input({s.tokens, 2, 32}), Type::F16, s.b.distinct_indices({s.tokens}, s.tokens + 5))};
  });
  cases.add("projection", fmt::format("a wide layer, {} tokens", tokens), [=](Builder& b) {
    return query_key_value({b, {Type::Q4_K, Type::Q5_K, Type::Q6_K, 4096}, tokens},
                           {128, 64, Pairing::kAdjacent, Type::F16, false});
  });
}

}  // namespace

void add_projection_cases(Cases& cases) {
  for (const Form& form : kForms) {
    for (const Mix& mix : kMixes) {
      for (const int64_t tokens : {1, 3, 8, 17, 64, 130}) {
        cases.add("projection",
                  fmt::format("{}; {} {} {}, {} tokens", form.name, mix.first, mix.second, mix.third, tokens),
                  [=](Builder& b) { return form.build({b, mix, tokens}); });
      }
    }
  }
  for (const int64_t tokens : {1, 9, 70}) add_special(cases, tokens);
}

}  // namespace nybble::check
