// Large cases of the operations that move rows, multiply and attend.
#include "check/cases/parts.h"

namespace nybble::check {
namespace {

void add_timed_copies(Cases& cases) {
  cases.add("copy", "contiguous", [](Builder& b) { return copy(large(b)); });
  cases.add("copy", "transposed", [](Builder& b) { return copy(large(b).transpose()); });
  cases.add("copy", "F16 transposed", [](Builder& b) { return copy(large(b, Type::F16).transpose()); });
  cases.add("copy", "heads first", [](Builder& b) { return copy(large(b).reshape({-1, 32, 128}).transpose(0, 1)); });
  for (const Type type : {Type::F16, Type::Q8_0}) {
    cases.add("cast", fmt::format("to {}", type), [=](Builder& b) { return cast(large(b), type); });
    cases.add("cast", fmt::format("from {}", type), [=](Builder& b) { return cast(large(b, type), Type::F32); });
    cases.add("get_rows", name(type),
              [=](Builder& b) { return get_rows(large(b, type), b.distinct_indices({b.many_rows()}, b.many_rows())); });
    cases.add("get_rows", fmt::format("{} packed", type), [=](Builder& b) {
      return get_rows(b.weight({b.many_rows(), kLargeWidth}, type), b.distinct_indices({b.many_rows()}, b.many_rows()));
    });
    cases.add("set_rows", name(type), [=](Builder& b) {
      return set_rows(large(b, type), b.distinct_indices({b.many_rows()}, b.many_rows()), large(b));
    });
  }
}

void add_embeddings(Cases& cases) {
  for (const Type type : {Type::Q4_K, Type::Q6_K}) {
    for (const int64_t tokens : {1, 2048}) {
      cases.add("get_rows", fmt::format("{} packed, {} rows", type, tokens), [=](Builder& b) {
        b.count_bytes(tokens * (byte_size(type, kLargeWidth) + byte_size(Type::F32, kLargeWidth)));
        return get_rows(b.weight({2048, kLargeWidth}, type), b.distinct_indices({tokens}, 2048));
      });
    }
  }
}

void add_rows(Cases& cases) {
  for (const int64_t width : {128, 4096, 16384}) {
    cases.add("rms_norm", fmt::format("rows of {}", width),
              [=](Builder& b) { return rms_norm(large(b).reshape({-1, width}), gain(b, width)); });
  }
  cases.add("layer_norm", "rows of 4096",
            [](Builder& b) { return layer_norm(large(b), gain(b, kLargeWidth), b.array({kLargeWidth})); });
  for (const Pairing pairing : {Pairing::kAdjacent, Pairing::kHalves}) {
    cases.add("rope", pairing == Pairing::kAdjacent ? "adjacent" : "halves", [=](Builder& b) {
      const Shape angles = {b.many_rows(), 64};
      return rope(large(b).reshape({-1, 32, 128}), {b.array(angles), b.array(angles)}, pairing);
    });
  }
}

void add_product(Cases& cases, Type type, int64_t tokens) {
  cases.add("linear", fmt::format("{}, {} tokens", type, tokens), [=](Builder& b) {
    // A few tokens stream a matrix too large for any cache. Many are bound by arithmetic, and need less.
    const int64_t bytes = b.many_rows() * kLargeWidth * 4;
    const int64_t outputs = tokens > 64 ? b.many_rows() / 2 : bytes / byte_size(type, kLargeWidth) / 1024 * 1024;
    b.count_multiplications(tokens * outputs * kLargeWidth);
    return linear(b.array({tokens, kLargeWidth}), b.weight({outputs, kLargeWidth}, type));
  });
}

void add_attention(Cases& cases, Type type, std::string_view name, int64_t sequences, bool is_prefill) {
  cases.add("attention", fmt::format("{} {}", type, name), [=](Builder& b) {
    const int64_t keys = is_prefill ? b.many_rows() / 4 : 4 * b.many_rows() / sequences;
    const int64_t fresh = is_prefill ? keys : 1;
    const PagedStep step(b, std::vector<Turn>(sequences, {keys - fresh, fresh}));
    b.count_multiplications(step.tokens() * (keys - fresh / 2) * 32 * 2 * 128);
    return attention(b.array({step.tokens(), 32, 128}), step.cache(8, 128, type), step.cache(8, 128, type),
                     step.options());
  });
}

}  // namespace

void add_timed_cases(Cases& cases) {
  add_timed_copies(cases);
  add_embeddings(cases);
  add_rows(cases);
  for (const int64_t tokens : {1, 512}) {
    for (const Type type : weight_types()) add_product(cases, type, tokens);
  }
  for (const Type type : {Type::Q4_K, Type::Q8_0, Type::F16}) {
    for (const int64_t tokens : {4, 16, 64}) add_product(cases, type, tokens);
  }
  for (const Type type : {Type::F16, Type::Q8_0}) {
    add_attention(cases, type, "decode", 1, false);
    add_attention(cases, type, "decode of 32", 32, false);
    add_attention(cases, type, "prefill", 1, true);
  }
}

}  // namespace nybble::check
