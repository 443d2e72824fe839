#include "models/blocks.h"

namespace nybble {
namespace {

Tensor optional_array(Weights& weights, const std::string& name, const Shape& shape) {
  return weights.has(name) ? weights.array(name, shape) : Tensor();
}

std::vector<Linear> load_query_key_value(Weights& weights, const std::string& prefix, const Dimensions& size,
                                         const AttentionStyle& style) {
  const int64_t queries = size.query_width() * (style.has_gate ? 2 : 1);
  if (weights.has(prefix + "attn_qkv.weight"))
    return Linear::load_stacked(weights, prefix + "attn_qkv", {queries, size.key_width(), size.key_width()},
                                size.width);
  const auto load_unless = [&](bool is_absent, const char* name) {
    return is_absent ? Linear() : Linear::load(weights, prefix + name, size.key_width(), size.width);
  };
  return {Linear::load(weights, prefix + "attn_q", queries, size.width), load_unless(style.borrows_cache, "attn_k"),
          load_unless(style.borrows_cache || style.keys_are_values, "attn_v")};
}

}  // namespace

Linear Linear::load(Weights& weights, const std::string& name, int64_t outputs, int64_t inputs) {
  return load_stacked(weights, name, {outputs}, inputs)[0];
}

std::vector<Linear> Linear::load_stacked(Weights& weights, const std::string& name, const std::vector<int64_t>& outputs,
                                         int64_t inputs) {
  std::vector<Shape> shapes;
  shapes.reserve(outputs.size());
  for (const int64_t rows : outputs)
    shapes.push_back(with_context(name + ".weight", [&] { return Shape{rows, inputs}; }));
  std::vector<Linear> parts;
  for (const Tensor& matrix : weights.parts(name + ".weight", shapes, 1)) parts.push_back({matrix});
  if (!weights.has(name + ".bias")) return parts;
  const std::vector<float> biases = weights.values(name + ".bias", {stacked_shape(shapes)[0]});
  for (size_t i = 0, first = 0; i < parts.size(); first += outputs[i++])
    parts[i].bias = weights.constant({outputs[i]}, std::span(biases).subspan(first, outputs[i]));
  return parts;
}

RmsNorm RmsNorm::load(Weights& weights, const std::string& name, const Dimensions& size, int64_t width) {
  return {weights.array(name + ".weight", {width > 0 ? width : size.width}), size.epsilon};
}

LayerNorm LayerNorm::load(Weights& weights, const std::string& name, const Dimensions& size) {
  return {weights.array(name + ".weight", {size.width}), weights.array(name + ".bias", {size.width}), size.epsilon};
}

Embeddings Embeddings::load(Weights& weights, const Dimensions& size) {
  const Tensor table = weights.weight("token_embd.weight", {size.vocabulary, size.width});
  const bool is_tied = !weights.has("output.weight");
  return {table, is_tied ? Linear{table} : Linear::load(weights, "output", size.vocabulary, size.width)};
}

SelfAttention SelfAttention::load(Weights& weights, const std::string& prefix, const Dimensions& size,
                                  const AttentionStyle& style) {
  const std::vector<Linear> inputs = load_query_key_value(weights, prefix, size, style);
  SelfAttention block{style,     size,
                      inputs[0], inputs[1],
                      inputs[2], Linear::load(weights, prefix + "attn_output", size.width, size.query_width())};
  if (style.norms_heads) block.query_norm = RmsNorm::load(weights, prefix + "attn_q_norm", size, size.head_size);
  if (style.norms_heads && !style.borrows_cache)
    block.key_norm = RmsNorm::load(weights, prefix + "attn_k_norm", size, size.head_size);
  if (style.has_sinks) block.sinks = weights.array(prefix + "attn_sinks.weight", {size.heads});
  return block;
}

Tensor SelfAttention::operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Rotation& angles) const {
  const auto split = [&](const Tensor& rows) { return rows.reshape({rows.shape()[0], -1, size.head_size}); };
  const auto join = [](const Tensor& heads) { return heads.reshape({heads.shape()[0], -1}); };
  const auto place = [&](const Tensor& heads, const std::optional<RmsNorm>& norm) {
    const Tensor normed = norm ? (*norm)(heads) : heads;
    return angles.cos ? rope(normed, angles, style.pairing) : normed;
  };
  const auto& [slots, paging] = style.window > 0 ? batch.windowed : batch.whole;

  const Tensor heads = split(query(x));
  const Tensor queries = place(style.has_gate ? heads.slice(1, 0, 2 * size.heads, 2) : heads, query_norm);
  if (!style.borrows_cache) {
    const Tensor keys = key(x);
    cache.keys = set_rows(cache.keys, slots, join(place(split(keys), key_norm)));
    const Tensor values = style.keys_are_values ? keys : value(x);
    cache.values =
        set_rows(cache.values, slots, style.norms_values ? join(rms_norm(split(values), {}, size.epsilon)) : values);
  }
  const Tensor mixed = attention(
      queries, split(cache.keys), split(cache.values),
      {.scale = style.scale, .positions = batch.last_seen, .window = style.window, .paging = paging, .sinks = sinks});
  return output(join(style.has_gate ? mixed * sigmoid(heads.slice(1, 1, 2 * size.heads, 2)) : mixed));
}

FeedForward FeedForward::load(Weights& weights, const std::string& prefix, const Dimensions& size,
                              Activation activation) {
  return {Linear::load(weights, prefix + "ffn_up", size.feed_forward, size.width),
          Linear::load(weights, prefix + "ffn_down", size.width, size.feed_forward), activation};
}

GatedFeedForward GatedFeedForward::load(Weights& weights, const std::string& prefix, const Dimensions& size,
                                        Gating gating, const std::string& suffix) {
  const auto name = [&](const char* part) { return prefix + part + suffix; };
  const int64_t inner = size.feed_forward;
  std::vector<Linear> inputs;
  if (weights.has(name("ffn_gate") + ".weight")) {
    for (const char* part : {"ffn_gate", "ffn_up"})
      inputs.push_back(Linear::load(weights, name(part), inner, size.width));
  } else {
    inputs = Linear::load_stacked(weights, name("ffn_up"), {inner, inner}, size.width);
  }
  return {inputs[0], inputs[1], Linear::load(weights, name("ffn_down"), size.width, inner), gating};
}

Tensor GatedFeedForward::operator()(const Tensor& x) const {
  const Tensor gates = gate(x);
  return down(gating(gates, up(x)));
}

MixtureOfExperts MixtureOfExperts::load(Weights& weights, const std::string& prefix, const Dimensions& size,
                                        Gating gating) {
  const auto load = [&](const std::string& name, const Shape& shape) -> Experts {
    return {weights.weight(name + ".weight", shape), optional_array(weights, name + ".bias", {shape[0], shape[1]})};
  };
  MixtureOfExperts block{.router = Linear::load(weights, prefix + "ffn_gate_inp", size.experts, size.width),
                         .gating = gating,
                         .used = size.experts_used};
  const Shape inward{size.experts, size.feed_forward, size.width};
  if (const std::string both = prefix + "ffn_gate_up_exps.weight"; weights.has(both)) {
    const std::vector<Tensor> parts = weights.parts(both, {inward, inward}, size.experts);
    block.gate = {parts[0]};
    block.up = {parts[1]};
  } else {
    block.gate = load(prefix + "ffn_gate_exps", inward);
    block.up = load(prefix + "ffn_up_exps", inward);
  }
  block.down = load(prefix + "ffn_down_exps", {size.experts, size.width, size.feed_forward});
  return block;
}

Tensor MixtureOfExperts::mix(const Tensor& x, const Tensor& router_logits) const {
  const int64_t tokens = x.shape()[0];
  const Tensor scores = softmax(router_logits);
  const Tensor ids = top_k(scores, used);
  const Tensor chosen = get_rows(scores.reshape({tokens, -1, 1}), ids);
  const Tensor in = x.reshape({tokens, 1, -1});
  const Tensor gates = gate(in, ids);
  const Tensor each = down(gating(gates, up(in, ids)), ids);
  Tensor shares = chosen / sum(chosen, 1);
  if (scales) shares = shares * get_rows(scales, ids.reshape({-1})).reshape(shares.shape());
  return sum(each * shares, 1).reshape(x.shape());
}

}  // namespace nybble
