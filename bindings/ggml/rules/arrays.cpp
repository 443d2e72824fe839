// Copies, reductions, and operations that make tensors or move their elements.
#include <limits>

#include "rules/rule.h"

namespace nybble::ggml {
namespace {

Tensor itself(const Call& call) { return call[0]; }

/// The elements go across in order, whatever the two shapes are.
Tensor copy_into(const Call& call) {
  Tensor from = call[0];
  if (call.node.view_src == nullptr) return from;  // A cast.
  const Tensor to = call[1];
  require_hosts_rounding(from.type(), to.type());
  // So few bits often lie halfway between two codes, and which way those go depends on the host's processor.
  require(from.type() != Type::BF16 || to.type() != Type::Q8_0, "rounding BF16 to Q8_0 is left to the host");
  if (from.shape().padded() == to.shape().padded()) return assign(to, from);
  const bool has_whole_blocks = from.shape()[-1] % info(to.type()).block_size == 0;
  if (to.is_contiguous() && has_whole_blocks) return assign(to.reshape(from.shape()), from);
  const bool decodes = is_quantized(from.type()) && from.type() != to.type();
  return assign(to, (decodes ? cast(from, Type::F32) : from).reshape(to.shape()));
}

Tensor scatter(const Call& call) {
  require_hosts_rounding(Type::F32, call.type());
  return set_rows(call[2], call.source(1, 3), call.f32(0));
}

/// The first source, with the second written or added into a strided part of it.
template <bool adds>
Tensor patch(const Call& call) {
  const Tensor whole = call.node.view_src != nullptr ? call[0] : copy(call[0]);
  const Tensor value = call[1];
  const Axes strides{call.integer(2), call.integer(1), call.integer(0), info(whole.type()).block_bytes};
  const Tensor part = whole.as_strided(value.shape(), strides, call.integer(3));
  return assign_part(whole, part, adds ? part + value : value);
}

Tensor triangle(const Call& call) {
  const Tensor x = call.source(0);
  switch (call.integer(0)) {
    case GGML_TRI_TYPE_UPPER_DIAG: return triu(x, 0);
    case GGML_TRI_TYPE_UPPER: return triu(x, 1);
    case GGML_TRI_TYPE_LOWER_DIAG: return tril(x, 0);
    case GGML_TRI_TYPE_LOWER: return tril(x, -1);
    default: fail("TRI has no type {}", call.integer(0));
  }
}

Tensor padded(const Call& call) {
  std::vector<Margins> margins;
  for (int slot = 6; slot >= 0; slot -= 2) margins.push_back({call.integer(slot), call.integer(slot + 1)});
  return pad(call.source(0), margins, call.integer(8) != 0 ? Edge::kWrap : Edge::kConstant);
}

Tensor resized(const Call& call) {
  constexpr std::array kFilters = {Filter::kNearest, Filter::kLinear, Filter::kCubic};
  constexpr int kModeBits = 0xff;
  const int mode = call.integer(0);
  const Filter filter = (mode & GGML_SCALE_FLAG_ANTIALIAS) != 0 ? Filter::kAntialiased : kFilters.at(mode & kModeBits);
  return resize(call.source(0), call.shape(), filter, (mode & GGML_SCALE_FLAG_ALIGN_CORNERS) != 0);
}

/// The host works out the length in single precision, so it is taken as given.
Tensor counted(const Call& call) {
  return scale(arange(0, static_cast<double>(call.shape()[-1])), call.real(2), call.real(0));
}

constexpr Rule kRules[] = {
    {"DUP", 1, 0, itself},
    {"CONT", 1, 0, itself},
    {"CPY", 2, 0, copy_into},
    {"SET", 2, 5, patch<false>},
    {"ACC", 2, 5, patch<true>},
    {"GET_ROWS", 2, 0,
     [](const Call& call) { return get_rows(call.translator.read_weight(*call.node.src[0], 2), call.source(1, 3)); }},
    {"SET_ROWS", 3, 0, scatter},
    {"CONCAT", 2, 1, [](const Call& call) { return concat({call.source(0), call.source(1)}, 3 - call.integer(0)); }},
    {"REPEAT", 1, 0, [](const Call& call) { return repeat_to(call[0], call.shape()); }},
    {"FILL", 1, 1, [](const Call& call) { return full(call.shape(), call.real(0), call.type()); }},
    {"ARANGE", 0, 3, counted},

    {"SUM", 1, 0, [](const Call& call) { return sum(call[0]); }},
    {"SUM_ROWS", 1, 0, [](const Call& call) { return sum(call.source(0), -1); }},
    {"MEAN", 1, 0, [](const Call& call) { return mean(call.source(0), -1); }},
    {"CUMSUM", 1, 0, [](const Call& call) { return cumsum(call[0]); }},
    {"ARGMAX", 1, 0, [](const Call& call) { return argmax(call.source(0)); }},
    {"COUNT_EQUAL", 2, 0, [](const Call& call) { return count_equal(call.source(0), call.source(1)); }},
    {"TOP_K", 1, 0, [](const Call& call) { return top_k(call.source(0), call.shape()[-1]); }},
    {"ARGSORT", 1, 1,
     [](const Call& call) {
       const bool ascends = call.integer(0) == GGML_SORT_ORDER_ASC;
       return argsort(call.source(0), ascends ? Direction::kAscending : Direction::kDescending);
     }},

    {"PAD", 1, 9, padded},
    {"PAD_REFLECT_1D", 1, 2,
     [](const Call& call) { return pad(call.source(0), {{call.integer(0), call.integer(1)}}, Edge::kReflect); }},
    {"ROLL", 1, 4,
     [](const Call& call) {
       return roll(call.source(0), {call.integer(3), call.integer(2), call.integer(1), call.integer(0)});
     }},
    {"UPSCALE", 1, 1, resized},
    {"TRI", 1, 1, triangle},
    {"DIAG", 1, 0, [](const Call& call) { return diag(with_rank(call.source(0).permute({2, 0, 1, 3}), 3)); }},
    {"DIAG_MASK_ZERO", 1, 1, [](const Call& call) { return tril(call.source(0), call.integer(0)); }},
    {"DIAG_MASK_INF", 1, 1,
     [](const Call& call) { return tril(call.source(0), call.integer(0), -std::numeric_limits<float>::infinity()); }},
    {"TIMESTEP_EMBEDDING", 1, 2,
     [](const Call& call) {
       return timestep_embedding(call.source(0, 1), call.integer(0), static_cast<float>(call.integer(1)));
     }},
};

}  // namespace

std::span<const Rule> array_rules() { return kRules; }

}  // namespace nybble::ggml
