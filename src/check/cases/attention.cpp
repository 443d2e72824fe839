// Attention, with pages and ranges as our engine uses it, and with strides and masks as llama.cpp does.
#include <algorithm>
#include <limits>

#include "check/cases/parts.h"

namespace nybble::check {
namespace {

constexpr float kHidden = -std::numeric_limits<float>::infinity();
/// It gives scores a spread of one, so that every key matters.
constexpr Range kQuery = {-3, 3};

struct Setting {
  int64_t heads = 4;
  int64_t key_heads = 2;
  int64_t key_size = 64;
  int64_t value_size = key_size;
  Type key_type = Type::F16;
  Type value_type = key_type;
  int64_t window = 0;
  float soft_cap = 0;
  bool sinks = false;
  int page_size = 64;
};

Tensor attend(Builder& b, const Setting& s, const Tensor& query, const Tensor& key, const Tensor& value,
              AttentionOptions options) {
  options.soft_cap = s.soft_cap;
  if (options.positions) options.window = s.window;
  if (s.sinks) options.sinks = b.array({s.heads}, Type::F32, Range{-1, 5});
  return attention(query, key, value, options);
}

Tensor paged(Builder& b, const Setting& s, const std::vector<Turn>& turns) {
  const PagedStep step(b, turns, s.page_size);
  return attend(b, s, b.input({step.tokens(), s.heads, s.key_size}, Type::F32, kQuery),
                step.cache(s.key_heads, s.key_size, s.key_type), step.cache(s.key_heads, s.value_size, s.value_type),
                step.options());
}

/// Each row sees one run of keys with a few holes, so that whole tiles are hidden, as when sequences share a cache.
Tensor random_mask(Builder& b, const Shape& shape, Type type = Type::F16) {
  const int64_t keys = shape[-1];
  std::vector<float> values = b.uniform(shape.elements(), {-2, 0});
  for (int64_t row = 0; row < shape.rows(); ++row) {
    const int64_t first = b.between(0, keys / 2);
    const int64_t last = b.between(first, keys * 3 / 4);
    for (int64_t key = 0; key < keys; ++key) {
      if (key < first || key > last || b.between(0, 9) == 0) values[row * keys + key] = kHidden;
    }
  }
  return b.input_of(shape, values, type);
}

Tensor strided(Builder& b, const Setting& s, const Shape& batch_tokens_keys, const AttentionOptions& options,
               Order order = Order::kContiguous) {
  const auto [unused, batch, tokens, keys] = batch_tokens_keys.padded();
  return attend(b, s, b.array({batch, tokens, s.heads, s.key_size}, Type::F32, kQuery, order),
                b.array({batch, keys, s.key_heads, s.key_size}, s.key_type, order),
                b.array({batch, keys, s.key_heads, s.value_size}, s.value_type, order), options);
}

/// Decoding and prefill, each in both forms.
void add_setting(Cases& cases, const std::string& name, const Setting& s) {
  cases.add("attention", name + ", paged decode", [=](Builder& b) { return paged(b, s, {{200, 1}}); });
  cases.add("attention", name + ", paged prefill", [=](Builder& b) { return paged(b, s, {{50, 35}, {9, 1}}); });
  for (const int64_t tokens : {1, 19}) {
    cases.add("attention", fmt::format("{}, {} masked tokens", name, tokens),
              [=](Builder& b) { return strided(b, s, {1, tokens, 150}, {.mask = random_mask(b, {tokens, 150})}); });
  }
}

void add_settings(Cases& cases) {
  for (const int64_t size : {40, 64, 72, 80, 96, 112, 128, 256, 512})
    add_setting(cases, fmt::format("size {}", size), {.heads = 2, .key_heads = 1, .key_size = size});
  add_setting(cases, "sizes 192 and 128", {.key_size = 192, .value_size = 128});
  add_setting(cases, "sizes 576 and 512", {.key_heads = 1, .key_size = 576, .value_size = 512});
  for (const int64_t group : {1, 3, 4, 8, 32}) {
    const int64_t key_heads = group < 8 ? 3 : 1;
    add_setting(cases, fmt::format("groups of {}", group), {.heads = group * key_heads, .key_heads = key_heads});
  }
  for (const Type type : kCacheTypes) add_setting(cases, fmt::format("{} cache", type), {.key_type = type});
  for (const Type key : {Type::F16, Type::BF16, Type::Q8_0, Type::Q4_0}) {
    for (const Type value : {Type::F16, Type::BF16, Type::Q8_0, Type::Q4_0}) {
      if (key == value) continue;
      add_setting(cases, fmt::format("{} keys and {} values", key, value),
                  {.heads = 2, .key_heads = 1, .key_size = 128, .key_type = key, .value_type = value});
    }
  }
  add_setting(cases, "soft cap", {.soft_cap = 1.5F});
  add_setting(cases, "sinks", {.sinks = true});
}

void add_steps(Cases& cases) {
  const auto add = [&](std::string_view name, const Setting& s, const std::vector<Turn>& turns) {
    cases.add("attention", name, [=](Builder& b) { return paged(b, s, turns); });
  };
  for (const int64_t past : {0, 1, 62, 63, 64, 127, 128, 1000, 5000})
    add(fmt::format("decode after {}", past), {.heads = 8, .key_size = 128}, {{past, 1}});
  for (const int64_t tokens : kTokenCounts)
    add(fmt::format("prefill of {}", tokens), {.key_heads = 1, .key_size = 128}, {{0, tokens}});
  for (const int64_t window : {1, 17, 64, 200}) {
    add(fmt::format("decode in a window of {}", window), {.window = window}, {{700, 1}, {5, 1}});
    add(fmt::format("prefill in a window of {}", window), {.window = window}, {{150, 100}});
  }
  add("prefill after a long past", {.key_heads = 1, .key_size = 128}, {{3000, 20}});
  add("a few tokens after a long past", {.sinks = true}, {{4100, 3}});
  add("decodes of many lengths", {}, {{3, 1}, {2000, 1}, {64, 1}, {0, 1}, {511, 1}, {130, 1}});
  add("many decodes", {}, std::vector<Turn>(70, {33, 1}));
  std::vector<Turn> crowd(70, {1, 1});
  crowd[9].past = 4500;
  add("a long decode among many", {}, crowd);
  add("decodes among prefills", {.heads = 9, .key_heads = 3}, {{300, 1}, {0, 70}, {90, 1}, {60, 9}, {1, 1}, {0, 2}});
  add("large pages", {.page_size = 256}, {{600, 1}, {250, 20}});
  cases.add_random("attention", 24, [](Builder& b) {
    const int64_t key_heads = b.between(1, 2);
    const Setting s = {.heads = key_heads * b.between(1, 5),
                       .key_heads = key_heads,
                       .key_size = b.pick({32, 64, 96, 128}),
                       .key_type = b.pick({Type::F16, Type::F16, Type::BF16, Type::Q8_0}),
                       .window = b.chance() ? b.between(1, 150) : 0,
                       .sinks = b.chance()};
    std::vector<Turn> turns(b.between(1, 4));
    for (Turn& turn : turns) turn = {b.between(0, 200), b.chance() ? 1 : b.between(2, 40)};
    return paged(b, s, turns);
  });
}

/// As a model decodes: the step's own keys and values are written just before they are read.
Tensor after_writing(Builder& b, const Setting& s, const std::vector<Turn>& turns, bool computes_rows) {
  const PagedStep step(b, turns);
  const auto cached = [&](Type type) {
    const Tensor cache = step.cache(s.key_heads, s.key_size, type);
    // Whole numbers that span each format's codes, so that every quantizer stores the same.
    const float largest = type == Type::Q8_0 ? 127 : 8;
    std::vector<float> fresh(step.tokens() * s.key_heads * s.key_size, -largest / 64);
    for (size_t i = 0; i < fresh.size(); ++i) {
      if (i % 32 != 0) fresh[i] = static_cast<float>(b.between(-7, 7)) / 64;
    }
    const Tensor rows = computes_rows ? copy(step.rows()) : step.rows();
    return set_rows(cache.reshape({cache.shape()[0], -1}), rows,
                    b.input_of({step.tokens(), s.key_heads * s.key_size}, fresh))
        .reshape(cache.shape());
  };
  const Tensor key = cached(s.key_type);
  const Tensor value = cached(s.value_type);
  return attend(b, s, b.input({step.tokens(), s.heads, s.key_size}, Type::F32, kQuery), key, value, step.options());
}

/// With as many key heads as models have, whose rows are aligned in every format.
void add_decodes(Cases& cases, Type type) {
  const auto add = [&](std::string_view name, const auto& build) {
    cases.add("attention", fmt::format("{} decode {}", type, name), build);
  };
  for (const int64_t size : {64, 96, 128, 256}) {
    const Setting s = {.heads = size / 32 * 8, .key_heads = 8, .key_size = size, .key_type = type};
    add(fmt::format("of size {}", size), [=](Builder& b) { return paged(b, s, {{70, 1}, {1100, 1}}); });
  }
  const Setting s = {.heads = 32, .key_heads = 4, .key_size = 64, .key_type = type};
  add("after a long past", [=](Builder& b) { return paged(b, s, {{9000, 1}}); });
  add("with a mask",
      [=](Builder& b) { return strided(b, s, {2, 1, 1024}, {.mask = random_mask(b, {2, 1, 1, 1024})}); });
  add("with a computed mask",
      [=](Builder& b) { return strided(b, s, {1, 1, 768}, {.mask = copy(random_mask(b, {1, 768}))}); });
  add("with a mask, a cap and sinks", [=](Builder& b) {
    const Setting other = {.heads = 72, .key_heads = 4, .key_type = type, .soft_cap = 1.5F, .sinks = true};
    return strided(b, other, {1, 1, 512}, {.mask = random_mask(b, {1, 512})});
  });
  for (const bool computes_rows : {false, true}) {
    add(computes_rows ? "of computed rows" : "of given rows",
        [=](Builder& b) { return after_writing(b, s, {{0, 1}, {37, 1}, {700, 1}}, computes_rows); });
  }
}

void add_strided(Cases& cases, int64_t tokens) {
  const auto add = [&](std::string_view name, const auto& build) {
    cases.add("attention", fmt::format("{}, {} tokens", name, tokens), build);
  };
  add("every key", [=](Builder& b) { return strided(b, {}, {2, tokens, 77}, {.scale = 0.2F}); });
  add("heads first", [=](Builder& b) { return strided(b, {}, {2, tokens, 77}, {}, Order::kPermuted); });
  add("unaligned rows", [=](Builder& b) { return strided(b, {}, {1, tokens, 77}, {}, Order::kPadded); });
  add("transposed", [=](Builder& b) { return strided(b, {}, {1, tokens, 20}, {}, Order::kTransposed); });
  add("positions in any order", [=](Builder& b) {
    return strided(b, {.window = 70}, {2, tokens, 200}, {.positions = b.indices({tokens}, 200)});
  });
  add("a long mask", [=](Builder& b) {
    return strided(b, {.heads = 2, .key_heads = 1}, {1, tokens, 2304}, {.mask = random_mask(b, {tokens, 2304})});
  });
  add("an F32 mask for each head and batch", [=](Builder& b) {
    return strided(b, {}, {2, tokens, 99}, {.mask = random_mask(b, {2, 4, tokens, 99}, Type::F32)});
  });
  add("a mask and positions", [=](Builder& b) {
    return strided(b, {}, {1, tokens, 99},
                   {.positions = b.array({tokens}, Type::I32, Range{70, 99}), .mask = random_mask(b, {2, tokens, 99})});
  });
  add("ALiBi", [=](Builder& b) {
    return strided(b, {.heads = 6}, {1, tokens, 99}, {.mask = random_mask(b, {tokens, 99}), .max_bias = 3});
  });
  add("one cache for a batch", [=](Builder& b) {
    return attention(b.input({4, tokens, 2, 64}), b.array({2, 30, 2, 64}, Type::F16),
                     b.array({2, 30, 2, 64}, Type::F16));
  });
  add("values within the keys", [=](Builder& b) {
    const Tensor cache = b.array({70, 1, 576}, Type::F16);
    return attention(b.input({tokens, 4, 576}), cache, cache.slice(-1, 0, 512));
  });
  add("scores far apart", [=](Builder& b) {
    b.set_condition(10);  // An error in a score grows with the score.
    return strided(b, {}, {1, tokens, 300}, {.scale = 3.0F});
  });
}

void add_wrong_pages(Cases& cases) {
  const auto add = [&](std::string_view name, float position, float sequence, float page) {
    for (const int64_t tokens : {1, 40}) {
      cases.add("attention", fmt::format("{}, {} tokens", name, tokens), [=](Builder& b) {
        b.expect_failure();
        const Tensor cache = b.array({128, 1, 64}, Type::F16);
        const Paging paging = {b.input_of({1, 2}, {1, page}, Type::I32), b.input_of({tokens}, {sequence}, Type::I32)};
        return attention(b.input({tokens, 2, 64}), cache, cache,
                         {.positions = b.input_of({tokens}, {position}, Type::I32), .paging = paging});
      });
    }
  };
  add("a position past the pages", 128, 0, 0);
  add("a negative position", -1, 0, 0);
  add("no such sequence", 70, 1, 0);
  add("no such page", 70, 0, 2e6F);
}

}  // namespace

void add_attention_cases(Cases& cases) {
  add_settings(cases);
  add_steps(cases);
  for (const Type type : {Type::F16, Type::Q8_0, Type::Q4_0}) add_decodes(cases, type);
  for (const int64_t tokens : {1, 37}) add_strided(cases, tokens);
  add_wrong_pages(cases);
}

}  // namespace nybble::check
