// Whole blocks of models, in which kernels hand over to each other and memory is used again.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

constexpr int64_t kWidth = 256;
constexpr int64_t kHeads = 4;
constexpr int64_t kKeyHeads = 2;
constexpr int64_t kHeadSize = 64;
constexpr int64_t kHidden = 512;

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
  const Tensor gate = silu(linear(x, b.weight({kHidden, kWidth}, type)));
  return linear(gate * linear(x, b.weight({kHidden, kWidth}, type)), b.weight({kWidth, kHidden}, type));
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
  }
}

}  // namespace nybble::check
