#include "models/blocks.h"

#include <array>

namespace nybble {
namespace {

using QueryKeyValue = std::array<Linear, 3>;

QueryKeyValue load_separate(Weights& weights, const std::string& prefix, const Dimensions& size) {
  return {Linear::load(weights, prefix + "attn_q", size.query_width(), size.width),
          Linear::load(weights, prefix + "attn_k", size.key_width(), size.width),
          Linear::load(weights, prefix + "attn_v", size.key_width(), size.width)};
}

/// As three products, keys and values go straight into the cache.
QueryKeyValue load_stacked(Weights& weights, const std::string& name, const Dimensions& size) {
  const std::array rows = {size.query_width(), size.key_width(), size.key_width()};
  const std::vector<Tensor> matrices = weights.matrices(name + ".weight", rows, size.width);
  QueryKeyValue parts = {{{matrices[0]}, {matrices[1]}, {matrices[2]}}};
  if (!weights.has(name + ".bias")) return parts;
  const std::vector<float> biases = weights.values(name + ".bias", {rows[0] + rows[1] + rows[2]});
  for (size_t i = 0, first = 0; i < parts.size(); first += rows[i++])
    parts[i].bias = weights.constant(std::span(biases).subspan(first, rows[i]));
  return parts;
}

}  // namespace

Linear Linear::load(Weights& weights, const std::string& name, int64_t outputs, int64_t inputs) {
  return {weights.matrix(name + ".weight", outputs, inputs),
          weights.has(name + ".bias") ? weights.vector(name + ".bias", outputs) : Tensor()};
}

RmsNorm RmsNorm::load(Weights& weights, const std::string& name, int64_t width, float epsilon) {
  return {weights.vector(name + ".weight", width), epsilon};
}

LayerNorm LayerNorm::load(Weights& weights, const std::string& name, int64_t width, float epsilon) {
  return {weights.vector(name + ".weight", width), weights.vector(name + ".bias", width), epsilon};
}

Embeddings Embeddings::load(Weights& weights, const Dimensions& size) {
  const Tensor table = weights.matrix("token_embd.weight", size.vocabulary, size.width);
  const bool is_tied = !weights.has("output.weight");
  return {table, is_tied ? Linear{table} : Linear::load(weights, "output", size.vocabulary, size.width)};
}

SelfAttention SelfAttention::load(Weights& weights, const std::string& prefix, const Dimensions& size,
                                  const AttentionStyle& style) {
  const auto [q, k, v] = weights.has(prefix + "attn_qkv.weight") ? load_stacked(weights, prefix + "attn_qkv", size)
                                                                 : load_separate(weights, prefix, size);
  const auto head_norm = [&](const char* name) -> std::optional<RmsNorm> {
    if (style.head_norm_epsilon == 0) return std::nullopt;
    return RmsNorm::load(weights, prefix + name, size.head_size, style.head_norm_epsilon);
  };
  return {.query = q,
          .key = k,
          .value = v,
          .output = Linear::load(weights, prefix + "attn_output", size.width, size.query_width()),
          .query_norm = head_norm("attn_q_norm"),
          .key_norm = head_norm("attn_k_norm"),
          .head_size = size.head_size,
          .style = style};
}

Tensor SelfAttention::operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Rotation& angles) const {
  const auto split = [&](const Tensor& rows) { return rows.reshape({rows.shape()[0], -1, head_size}); };
  const auto join = [](const Tensor& heads) { return heads.reshape({heads.shape()[0], -1}); };
  const auto place = [&](const Tensor& rows, const std::optional<RmsNorm>& norm) {
    const Tensor heads = norm ? (*norm)(split(rows)) : split(rows);
    return angles.cos ? rope(heads, angles, style.pairing) : heads;
  };

  const Tensor queries = place(query(x), query_norm);
  cache.keys = set_rows(cache.keys, batch.slots, join(place(key(x), key_norm)));
  cache.values = set_rows(cache.values, batch.slots, value(x));
  return output(join(attention(queries, split(cache.keys), split(cache.values),
                               {.positions = batch.positions, .window = style.window, .paging = batch.paging})));
}

FeedForward FeedForward::load(Weights& weights, const std::string& prefix, const Dimensions& size) {
  return {Linear::load(weights, prefix + "ffn_up", size.feed_forward, size.width),
          Linear::load(weights, prefix + "ffn_down", size.width, size.feed_forward)};
}

GatedFeedForward GatedFeedForward::load(Weights& weights, const std::string& prefix, const Dimensions& size) {
  const Linear gate = Linear::load(weights, prefix + "ffn_gate", size.feed_forward, size.width);
  const auto [up, down] = FeedForward::load(weights, prefix, size);
  return {gate, up, down};
}

MixtureOfExperts MixtureOfExperts::load(Weights& weights, const std::string& prefix, const Dimensions& size) {
  return {Linear::load(weights, prefix + "ffn_gate_inp", size.experts, size.width),
          weights.weight(prefix + "ffn_gate_exps.weight", {size.experts, size.feed_forward, size.width}),
          weights.weight(prefix + "ffn_up_exps.weight", {size.experts, size.feed_forward, size.width}),
          weights.weight(prefix + "ffn_down_exps.weight", {size.experts, size.width, size.feed_forward}),
          size.experts_used};
}

Tensor MixtureOfExperts::operator()(const Tensor& x) const {
  const int64_t tokens = x.shape()[0];
  const Tensor scores = softmax(router(x));
  const Tensor ids = top_k(scores, used);
  const Tensor shares = get_rows(scores.reshape({tokens, -1, 1}), ids);
  const Tensor in = x.reshape({tokens, 1, -1});
  const Tensor gate = expert_linear(in, gates, ids);
  const Tensor each = expert_linear(swiglu(gate, expert_linear(in, ups, ids)), downs, ids);
  return sum(each * (shares / sum(shares, 1)), 1).reshape(x.shape());
}

}  // namespace nybble
