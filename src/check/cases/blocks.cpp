// Whole blocks of models, in which kernels hand over to each other and memory is used again.
#include <cmath>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

constexpr int64_t kWidth = 256;
constexpr int64_t kHeads = 4;
constexpr int64_t kKeyHeads = 2;
constexpr int64_t kHeadSize = 64;
constexpr int64_t kInner = 512;

Tensor self_attention(Builder& b, const Tensor& x, Type type, const PagedStep& step, const Rotation& angles) {
  const Tensor rows = step.rows();
  const auto heads = [&](int64_t count) {
    return linear(x, b.weight({count * kHeadSize, kWidth}, type)).reshape({-1, count, kHeadSize});
  };
  const auto cached = [&](const Tensor& fresh) {
    const Tensor cache = step.cache(kKeyHeads, kHeadSize, Type::F16);
    return set_rows(cache.reshape({-1, kKeyHeads * kHeadSize}), rows, fresh.reshape({step.tokens(), -1}))
        .reshape(cache.shape());
  };
  const Tensor query = rope(heads(kHeads), angles);
  const Tensor key = cached(rope(heads(kKeyHeads), angles));
  const Tensor value = cached(heads(kKeyHeads));
  const Tensor mixed = attention(query, key, value, step.options());
  return linear(mixed.reshape({-1, kHeads * kHeadSize}), b.weight({kWidth, kHeads * kHeadSize}, type));
}

Tensor feed_forward(Builder& b, const Tensor& x, Type type) {
  const Tensor gate = silu(linear(x, b.weight({kInner, kWidth}, type)));
  return linear(gate * linear(x, b.weight({kInner, kWidth}, type)), b.weight({kWidth, kInner}, type));
}

Tensor transformer(Builder& b, Type type, const std::vector<Turn>& turns) {
  const PagedStep step(b, turns);
  const Rotation angles = random_rotation(b, step.tokens(), kHeadSize / 2);
  const Tensor embedding = b.weight({100, kWidth}, type);
  Tensor x = get_rows(embedding, b.indices({step.tokens()}, 100)) * 16;
  for (int layer = 0; layer < 2; ++layer) {
    x = x + self_attention(b, rms_norm(x, gain(b, kWidth)), type, step, angles);
    x = x + feed_forward(b, rms_norm(x, gain(b, kWidth)), type);
  }
  return linear(rms_norm(x, gain(b, kWidth)), embedding);
}

/// As in Mixtral. The router is F32, since a small error in it would choose other experts.
Tensor expert_layer(Builder& b, Type type, int64_t tokens) {
  constexpr int64_t kExperts = 8;
  // Three products round their inputs to 8 bits. The tolerance takes the largest of 256 values to be 3.1 times their
  // root mean square, but for silu(a) * b with normal a and b, which the last one reads, it is 6.8 times.
  if (is_quantized(type) && !b.device().info().is_gpu)
    b.set_condition(std::hypot(3.1, 3.1, 6.8) / std::hypot(3.1, 3.1, 3.1));
  const Tensor x = b.input({tokens, kWidth}, Type::F32, {-0.1F, 0.1F});
  const Tensor normed = rms_norm(x, gain(b, kWidth));
  const Tensor scores = softmax(linear(normed, b.weight({kExperts, kWidth}, Type::F32)));
  const Tensor ids = top_k(scores, 2);
  const Tensor shares = get_rows(scores.reshape({tokens, kExperts, 1}), ids);
  const auto experts = [&](const Tensor& in, int64_t outputs) {
    return expert_linear(in, b.weight({kExperts, outputs, in.shape()[-1]}, type), ids);
  };
  const Tensor in = normed.reshape({tokens, 1, kWidth});
  const Tensor gate = experts(in, kInner);
  const Tensor each = experts(swiglu(gate, experts(in, kInner)), kWidth);
  return x + sum(each * (shares / sum(shares, 1)), 1).reshape(x.shape());
}

}  // namespace

void add_block_cases(Cases& cases) {
  for (const Type type : {Type::F32, Type::F16, Type::Q8_0, Type::Q4_K}) {
    const auto add = [&](std::string_view name, const std::vector<Turn>& turns) {
      cases.add("transformer", fmt::format("{} {}", type, name),
                [=](Builder& b) { return transformer(b, type, turns); });
    };
    add("decode", {{100, 1}});
    add("decode of five", {{100, 1}, {0, 1}, {63, 1}, {64, 1}, {300, 1}});
    add("prefill", {{0, 90}});
    add("mixed", {{70, 1}, {30, 20}, {5, 1}});
    for (const int64_t tokens : {1, 5, 70}) {
      cases.add("expert_layer", fmt::format("{}, {} tokens", type, tokens),
                [=](Builder& b) { return expert_layer(b, type, tokens); });
    }
  }
}

}  // namespace nybble::check
