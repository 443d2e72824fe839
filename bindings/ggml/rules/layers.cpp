// Norms, products, attention and recurrent layers.
#include <algorithm>
#include <limits>

#include "rules/rule.h"

namespace nybble::ggml {
namespace {

/// Whether the host forbids rounding a product's input as far as a device may: to 16 bits, or to 8 for blocks.
bool needs_f32(const Call& call) {
  // The numbers of ggml_prec, which older headers lack. A lower one is finer, and zero leaves the choice to us.
  constexpr int kSixteenBits = 15;
  constexpr int kEightBits = 30;
  const Type type = type_of(*call.node.src[0]);
  const int coarsest = call.integer(3);
  return coarsest != 0 && type != Type::F32 && coarsest < (is_quantized(type) ? kEightBits : kSixteenBits);
}

Tensor product(const Call& call) {
  if (needs_f32(call)) return linear(call[1], call.f32(0, 4));
  const Tensor weight = call.translator.read_weight(*call.node.src[0], 2);
  return linear(call[1], weight.shape().rank() < 2 ? with_rank(weight, 2) : weight);
}

/// Gives `choose(ids)` [tokens, used, width], with zeros where an id is -1. A router's own choices never are.
template <class Choose>
Tensor by_expert(const Call& call, const Choose& choose) {
  const Tensor ids = call.source(2, 2);
  const std::string_view maker = ggml_op_name(root_of(*call.node.src[2]).op);
  if (maker == "ARGSORT" || maker == "TOP_K") return choose(ids);
  const Tensor is_chosen = step(ids + 1).reshape({ids.shape()[0], ids.shape()[1], 1});
  return choose(cast(relu(ids), Type::I32)) * is_chosen;
}

Tensor expert_product(const Call& call) {
  require(!needs_f32(call), "experts whose input may not be rounded are left to the host");
  const Tensor weights = with_rank(call.translator.read_weight(*call.node.src[0], 3), 3);
  Tensor x = call.source(1, 3);
  if (const int64_t used = call.shape()[-2]; x.shape()[1] != 1 && x.shape()[1] != used)
    x = repeat_to(x, x.shape().with(1, used));
  return by_expert(call, [&](const Tensor& ids) { return expert_linear(x, weights, ids); });
}

Tensor expert_bias(const Call& call) {
  return call.f32(0) + by_expert(call, [&](const Tensor& ids) { return get_rows(call.source(1, 2), ids); });
}

/// The host may pad a mask with more rows than there are tokens.
Tensor mask_for(const Tensor& mask, int64_t tokens) {
  return mask && mask.shape()[-2] > tokens ? mask.slice(-2, 0, tokens) : mask;
}

Tensor soft_max(const Call& call) {
  return softmax(call[0], {call.real(0), mask_for(call[1], call.shape()[-2]), call.real(1), call.source(2, 1)});
}

Tensor flash_attention(const Call& call) {
  const auto by_token = [&](int index) { return call.source(index).transpose(1, 2); };
  const auto cache = [&](int index) {
    const Tensor given = by_token(index);
    return is_float(given.type()) || is_cache_format(given.type()) ? given : cast(given, Type::F32);
  };
  return attention(cast(by_token(0), Type::F32), cache(1), cache(2),
                   {.scale = call.real(0),
                    .mask = mask_for(call[3], call.shape()[-3]),
                    .soft_cap = call.real(2),
                    .max_bias = call.real(1),
                    .sinks = call.source(4, 1)});
}

/// For sparse attention: each key's score is a weighted sum over the heads of relu(query . key), plus the mask.
Tensor key_scores(const Call& call) {
  const Tensor query = call.source(0);
  const auto [batch, tokens, heads, size] = query.shape().padded();
  const Tensor dots = linear(query, call.f32(1, 4).transpose(1, 2));
  const Tensor scores = sum(relu(dots) * call[2].reshape({batch, tokens, heads, 1}), 2);
  return scores.reshape(call.shape()) + repeat_to(call[3], call.shape());
}

/// One where an index is from zero up to but not including `count`, and zero elsewhere.
Tensor is_below(const Tensor& indices, int64_t count) {
  return step(indices + 1) * step(scale(indices, -1, static_cast<float>(count)));
}

/// For sparse attention: the mask, with every key hidden that a row has neither picked nor been given as an extra.
Tensor picked_mask(const Call& call) {
  using Limits = std::numeric_limits<float>;
  const int64_t rows = call.shape().rows();
  const int64_t keys = call.shape()[-1];
  const auto column = [&](const Tensor& x) { return x.reshape({rows, -1, 1}); };
  const auto as_indices = [&](const Tensor& x) { return cast(x, Type::I32).reshape({rows, -1}); };
  // Each row has one more cell, before its first, where what is not a key goes.
  Tensor hidden = full({rows, keys + 1, 1}, -Limits::infinity());
  const auto reveal = [&](const Tensor& cells) {
    const Tensor places = as_indices((cells + 1) * is_below(cells, keys));
    hidden = set_rows(hidden, places, full({rows, places.shape()[1], 1}, 0));
  };

  const Tensor picks = column(call[1]);
  const Tensor scores = call[2];
  const Tensor blocks = call.source(3, 2);
  const int64_t choices = scores ? scores.shape()[-1] : blocks ? blocks.shape()[0] : keys;
  const Tensor safe = as_indices(clamp(picks, 0, static_cast<float>(choices - 1)));
  Tensor is_live = is_below(picks, choices);
  if (scores) is_live = is_live * step(get_rows(column(scores), safe) + Limits::max());
  reveal(((blocks ? get_rows(blocks, safe) : picks) + 1) * is_live - 1);
  if (call[4]) reveal(call[4]);
  return hidden.slice(1, 1, keys + 1).reshape(call.shape()) + repeat_to(call[0], call.shape());
}

Rotation angles(const Call& call) {
  const int mode = call.integer(2);
  const int64_t pairs = mode == GGML_ROPE_TYPE_VISION ? call.integer(1) : call.integer(1) / 2;
  FrequencyOptions options{.base = call.real(5),
                           .scale = call.real(6),
                           .yarn = {call.real(7), call.integer(4), call.real(9), call.real(10), call.integer(3) == 0}};
  if ((mode & GGML_ROPE_TYPE_MROPE) != 0)
    options.sections = {call.integer(11), call.integer(12), call.integer(13), call.integer(14)};
  if (mode == GGML_ROPE_TYPE_IMROPE) options.sectioning = Sectioning::kInterleaved;
  if (mode == GGML_ROPE_TYPE_VISION) options.sectioning = Sectioning::kRestarting;

  const auto [values, magnitude] = rope_frequencies(pairs, options);
  const int64_t sections = std::max<int64_t>(std::ssize(options.sections), 1);
  Tensor frequencies = call.translator.storage().constant({sections, pairs}, values);
  if (call[2]) frequencies = frequencies / call.source(2, 1).slice(0, 0, pairs);
  return rotation(call[1].reshape({sections, -1}), frequencies, magnitude * call.real(8));
}

template <bool backward>
Tensor turn(const Call& call) {
  // Before it gives us a model's frequency factors, llama.cpp asks about a node whose parameters are all zero.
  if (call.integer(1) == 0) return call[0];
  Rotation& shared = call.translator.rotation_for(call.node);
  if (!shared.cos) shared = angles(call);
  const Rotation by = backward ? inverse(shared) : shared;
  const Pairing pairing = call.integer(2) == GGML_ROPE_TYPE_NORMAL ? Pairing::kAdjacent : Pairing::kHalves;
  const Tensor x = call.f32(0, 4);
  const int64_t skipped = call.integer(15);
  if (skipped == 0) return rope(x, by, pairing);
  return concat({x.slice(-1, 0, skipped), rope(x.slice(-1, skipped, x.shape()[-1]), by, pairing)}, -1);
}

// Hyper-connections: a residual of several streams [tokens, streams, width], which layers mix.

/// A matrix for each token, [tokens, from, to], whose rows and columns are scaled in turn until each adds up to one.
Tensor stream_mixing(const Call& call) {
  const int64_t streams = call.shape()[-1];
  const float epsilon = call.real(0);
  const auto last_part = [&](const Tensor& x) { return x.slice(-1, 2 * streams, x.shape()[-1]); };
  const Tensor scores = last_part(call.source(0, 2)) * call.source(1, 1).slice(0, 2, 3) + last_part(call.source(2, 1));
  Tensor mixing = softmax(scores.reshape(call.shape())) + epsilon;
  for (int turn = 1; turn < 2 * call.integer(1); ++turn)
    mixing = mixing / (sum(mixing, turn % 2 == 1 ? -2 : -1) + epsilon);
  return mixing;
}

/// One weight [tokens, streams] for each stream, shaped to multiply them.
Tensor stream_weights(const Tensor& weights) { return weights.reshape({weights.shape()[-2], -1, 1}); }

Tensor from_streams(const Call& call) {
  const Tensor streams = call.source(0, 3);
  if (call.integer(1) != 0) return sum(streams * sigmoid(call.source(1, 3)), 1) * call.real(0);
  return sum(streams * stream_weights(call.source(1, 2)), 1);
}

Tensor into_streams(const Call& call) {
  const Tensor streams = call.source(1, 3);
  const Tensor update = call[0].reshape(streams.shape().with(1, 1)) * stream_weights(call.source(2, 2));
  return update + (call[3] ? matmul(call.source(3, 3).transpose(), streams) : streams);
}

/// The output and then the states, as one row that is as long as the node. Snapshots that do not exist are zeros.
Tensor joined(const Call& call, const Recurrent& result) {
  const auto& [output, state] = result;
  const int64_t filled = output.shape().elements() + state.shape().elements();
  const int64_t missing = call.shape().elements() - filled;
  const bool is_joined = output.node().owner == state.node().owner && state.is_contiguous();
  const Tensor both = is_joined ? output.as_strided({filled}, contiguous_strides(Type::F32, {filled}))
                                : concat({output.reshape({-1}), state.reshape({-1})}, 0);
  return missing == 0 ? both : pad(both, {{0, missing}});
}

int64_t snapshots(const Call& call, const Tensor& value) {
  return std::clamp<int64_t>(call.integer(0), 1, std::max<int64_t>(value.shape()[1], 1));
}

Tensor selective_scan(const Call& call) {
  const Tensor x = call.source(1);
  return joined(call, ssm_scan(x, call.source(2, 3), call.source(3, 2), call.source(4), call.source(5), call.source(0),
                               {call.source(6, 1), snapshots(call, x)}));
}

Tensor delta_net(const Call& call) {
  const Tensor value = call.source(2);
  const auto [sequences, tokens, heads, size] = value.shape().padded();
  return joined(
      call, gated_delta_net(call.source(0), call.source(1), value, call.source(3),
                            call[4].reshape({sequences, tokens, heads}),
                            call[5].reshape({sequences, heads, size, size}), {.snapshots = snapshots(call, value)}));
}

/// The sources of the linear attentions, whose tokens come one sequence after another.
struct Sequences {
  Sequences(const Call& given, int state_index) : call(given) {
    const Shape keys = shape_of(*call.node.src[0]);
    const int64_t count = call.node.src[state_index]->ne[1];
    shape = {count, keys[-3] / count, keys[-2], keys[-1]};
    state = call[state_index].reshape({count, keys[-2], keys[-1], keys[-1]});
  }
  Tensor operator[](int index) const { return call[index].reshape(shape); }

  Call call;
  Shape shape;
  Tensor state;
};

constexpr Rule kRules[] = {
    {"NORM", 1, 1, [](const Call& call) { return layer_norm(call.f32(0), {}, {}, call.real(0)); }},
    {"RMS_NORM", 1, 1, [](const Call& call) { return rms_norm(call.f32(0), {}, call.real(0)); }},
    {"L2_NORM", 1, 1, [](const Call& call) { return l2_norm(call.f32(0), call.real(0)); }},
    {"GROUP_NORM", 1, 2, [](const Call& call) { return group_norm(call.f32(0, 4), call.integer(0), call.real(1)); }},

    // The first parameters of products, and the last two of attention, are hints.
    {"MUL_MAT", 2, 4, product},
    {"MUL_MAT_ID", 3, 4, expert_product},
    {"ADD_ID", 3, 0, expert_bias},
    {"OUT_PROD", 2, 0, [](const Call& call) { return sum_of_outer(call.source(1), call.source(0)); }},
    {"SOLVE_TRI", 2, 0, [](const Call& call) { return solve_triangular(call.source(0), call.source(1)); }},

    {"SOFT_MAX", 3, 2, soft_max},
    {"FLASH_ATTN_EXT", 5, 5, flash_attention},
    {"LIGHTNING_INDEXER", 4, 0, key_scores},
    {"TOP_K_MASK", 5, 0, picked_mask},
    {"ROPE", 3, 16, turn<false>},
    {"ROPE_BACK", 3, 16, turn<true>},

    {"DSV4_HC_COMB", 3, 2, stream_mixing},
    {"DSV4_HC_PRE", 2, 2, from_streams},
    {"DSV4_HC_POST", 4, 0, into_streams},

    {"SSM_CONV", 2, 0, [](const Call& call) { return ssm_conv(call.source(0, 3), call.source(1, 2)); }},
    {"SSM_SCAN", 7, 1, selective_scan},
    {"GATED_DELTA_NET", 6, 1, delta_net},
    {"GATED_LINEAR_ATTN", 5, 1,
     [](const Call& call) {
       const Sequences in(call, 4);
       return joined(call, gated_linear_attention(in[2], in[0], in[1], in[3], in.state, call.real(0)));
     }},
    {"RWKV_WKV6", 6, 0,
     [](const Call& call) {
       const Sequences in(call, 5);
       return joined(call, rwkv6(in[2], in[0], in[1], in[4], call[3].reshape({in.shape[2], -1}), in.state));
     }},
    {"RWKV_WKV7", 7, 0,
     [](const Call& call) {
       const Sequences in(call, 6);
       return joined(call, rwkv7(in[0], in[2], in[3], in[1], in[4], in[5], in.state));
     }},
};

}  // namespace

std::span<const Rule> layer_rules() { return kRules; }

}  // namespace nybble::ggml
