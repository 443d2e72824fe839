// The products of mixtures of experts.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

/// Each token's distinct experts, as the first columns of a full ranking, which is how routers leave them.
Tensor routed(Builder& b, int64_t tokens, int64_t experts, int64_t used) {
  return b.distinct_indices({tokens, experts}, experts).slice(1, 0, used);
}

enum class Shares : uint8_t { kOfAll, kOfChosen, kSoftmaxOfChosen };

struct ExpertLayer {
  int64_t experts;
  int64_t used;
  int64_t width;
  int64_t inner;
  Type first;
  Type last;
  Shares shares = Shares::kOfChosen;
  bool has_norm = true;
};

/// The forms that become a Mixture. The router is F32, since a small error in it would choose other experts.
Tensor mixture(Builder& b, const ExpertLayer& layer, int64_t tokens) {
  const int64_t experts = layer.experts;
  const Tensor x = b.input({tokens, layer.width}, Type::F32, {-0.1F, 0.1F});
  const Tensor in = layer.has_norm ? rms_norm(x, gain(b, layer.width)) : x * 16;
  const Tensor scores = linear(in, b.weight({experts, layer.width}, Type::F32));
  const Tensor ranked = layer.shares == Shares::kSoftmaxOfChosen ? scores : softmax(scores);
  const Tensor ids = top_k(ranked, layer.used);
  Tensor shares = get_rows(ranked.reshape({tokens, experts, 1}), ids);
  if (layer.shares == Shares::kOfChosen) shares = shares / sum(shares, 1);
  if (layer.shares == Shares::kSoftmaxOfChosen) shares = softmax(shares.reshape({tokens, -1})).reshape(shares.shape());
  const auto into = [&] {
    return expert_linear(in.reshape({tokens, 1, -1}), b.weight({experts, layer.inner, layer.width}, layer.first), ids);
  };
  const Tensor gate = into();
  const Tensor hidden = layer.has_norm ? swiglu(gate, into()) : geglu(gate, into());
  const Tensor each = expert_linear(hidden, b.weight({experts, layer.width, layer.inner}, layer.last), ids);
  const Tensor y = sum(each * shares, 1).reshape(x.shape());
  return layer.has_norm ? x + y : y;
}

void add_mixture_cases(Cases& cases) {
  constexpr auto kLayers =
      std::to_array<ExpertLayer>({{128, 8, 256, 256, Type::Q4_K, Type::Q6_K},
                                  {40, 3, 96, 288, Type::Q5_0, Type::Q8_0, Shares::kOfAll},
                                  {160, 10, 64, 32, Type::MXFP4, Type::Q4_1, Shares::kSoftmaxOfChosen, false},
                                  {4, 2, 2112, 48, Type::Q8_0, Type::F16}});
  for (const ExpertLayer& layer : kLayers) {
    for (const int64_t tokens : {1, 2, 5, 20, 70}) {
      cases.add("mixture", fmt::format("{} of {} {}, {} tokens", layer.used, layer.experts, layer.first, tokens),
                [=](Builder& b) { return mixture(b, layer, tokens); });
    }
  }
}

}  // namespace

void add_expert_cases(Cases& cases) {
  add_mixture_cases(cases);
  const auto add = [&](std::string_view name, auto build) { cases.add("expert_linear", name, build); };
  for (const Type type : weight_types()) {
    add(name(type), [=](Builder& b) {
      const Tensor packed = b.weight({4, 40, 256}, type);
      const Tensor plain = b.array({3, 17, 256}, type, weight_range(256));
      return Tensors{expert_linear(b.input({1, 1, 256}), packed, routed(b, 1, 4, 2)),
                     expert_linear(b.input({37, 2, 256}), packed, routed(b, 37, 4, 2)),
                     expert_linear(b.input({5, 1, 256}), plain, routed(b, 5, 3, 3))};
    });
  }
  for (const int64_t tokens : kTokenCounts) {
    add(fmt::format("{} tokens", tokens), [=](Builder& b) {
      const Type type = b.pick({Type::Q4_0, Type::MXFP4, Type::F16});
      return expert_linear(b.input({tokens, b.pick({1, 3}), 96}), b.weight({8, 33, 96}, type), routed(b, tokens, 8, 3),
                           b.array({8, 33}));
    });
  }
  cases.add_random("expert_linear", 8, [](Builder& b) {
    const int64_t tokens = b.between(1, 40);
    const int64_t used = b.between(1, 8);
    const int64_t experts = b.between(1, 130);
    const int64_t width = b.between(1, 100);
    return expert_linear(b.strided({tokens, b.chance() ? 1 : used, width}, b.pick(kFloatTypes)),
                         b.strided({experts, b.between(1, 20), width}, b.pick(kFloatTypes)),
                         b.indices({used, tokens}, experts).transpose());
  });
  add("the same expert twice, and one that no token picks", [](Builder& b) {
    const Tensor weights = b.weight_of({3, 1, 2}, {1, 2, 10, 20, 100, 200}, Type::F32);
    const Tensor ids = b.input_of({2, 2}, {2, 2, 0, 2}, Type::I32);
    return b.expect(expert_linear(b.input_of({2, 2, 2}, {1, 0, 0, 1, 1, 1, 2, 0}), weights, ids), {100, 200, 3, 200});
  });
  add("no tokens", [](Builder& b) {
    return expert_linear(b.input({0, 1, 32}), b.weight({2, 8, 32}, Type::Q8_0), b.indices({0, 2}, 2));
  });
  for (const int64_t tokens : {1, 70}) {
    for (const float id : {-1.0F, 4.0F}) {
      add(fmt::format("expert {} of 4, {} tokens", id, tokens), [=](Builder& b) {
        b.expect_failure();
        return expert_linear(b.input({tokens, 1, 64}), b.weight({4, 16, 64}, Type::Q8_0),
                             b.input_of({tokens, 2}, {0, id}, Type::I32));
      });
    }
  }
  cases.add_random("add_rows", 4, [](Builder& b) {
    const Shape shape{b.between(1, 9), 3, b.between(1, 200)};
    return add_rows(b.strided(shape), b.strided({8, shape[2]}), routed(b, shape[0], 8, 3));
  });
}

void add_timed_expert_cases(Cases& cases) {
  for (const int64_t tokens : {1, 512}) {
    cases.add("expert_linear", fmt::format("Q4_K, {} tokens", tokens), [=](Builder& b) {
      // One token's experts alone are too large for any cache.
      const int64_t experts = tokens == 1 ? 9 : 32;
      const int64_t outputs = tokens == 1 ? b.many_rows() : b.many_rows() / 8;
      const int64_t width = tokens == 1 ? 4096 : 2048;
      b.count_bytes(std::min(experts, 8 * tokens) * outputs * byte_size(Type::Q4_K, width));
      b.count_multiplications(tokens * 8 * outputs * width);
      return expert_linear(b.array({tokens, 1, width}), b.weight({experts, outputs, width}, Type::Q4_K),
                           routed(b, tokens, experts, 8));
    });
  }
}

}  // namespace nybble::check
