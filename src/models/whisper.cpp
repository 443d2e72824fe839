#include "models/whisper.h"

namespace nybble {
namespace {

constexpr int64_t kWhisperTaps = 3;

/// The settings list pairs of a layer and a head. Without a list, the upper half of the decoder serves.
std::vector<Whisper::Head> read_alignment_heads(const Settings& settings, const Dimensions& size) {
  std::vector<Whisper::Head> heads;
  const auto listed = settings.get<std::vector<int64_t>>("alignment_heads", {});
  for (size_t i = 0; i + 1 < listed.size(); i += 2) {
    // Distilled models often keep the list of the larger one that they came from.
    if (listed[i] >= 0 && listed[i] < size.layers && listed[i + 1] >= 0 && listed[i + 1] < size.heads)
      heads.push_back({listed[i], listed[i + 1]});
  }
  if (!heads.empty()) return heads;
  for (int64_t i = size.layers / 2 * size.heads; i < size.layers * size.heads; ++i)
    heads.push_back({i / size.heads, i % size.heads});
  return heads;
}

/// Convolves x [time, channels] along its time.
Tensor convolve_in_time(const Tensor& x, const Linear& kernel, int64_t stride) {
  const Tensor signal = x.reshape({1, -1, x.shape()[1]}).transpose();
  const Tensor windows = im2col(signal, {kWhisperTaps}, {{.stride = stride, .padding = kWhisperTaps / 2}});
  return kernel(windows.reshape({-1, windows.shape()[-1]}));
}

}  // namespace

void Whisper::write_encoder_settings(GgufMetadata& metadata, int64_t layers, int64_t bands) {
  set_setting(metadata, "audio.block_count", layers);
  set_setting(metadata, "audio.num_mel_bins", bands);
}

Whisper::Whisper(const Settings& settings, Weights& weights)
    : size_(read_dimensions(settings, weights)), bands_(settings.count("audio.num_mel_bins")) {
  settings.check(size_.key_width() == size_.width && size_.query_width() == size_.width, "attention.head_count",
                 "must share out the whole width, among queries and keys alike");
  first_convolution_ = Linear::load(weights, "a.conv1d.1", size_.width, bands_ * kWhisperTaps);
  second_convolution_ = Linear::load(weights, "a.conv1d.2", size_.width, size_.width * kWhisperTaps);
  frame_positions_ = weights.array("a.position_embd.weight", {kFrames, size_.width});
  for (int64_t i = 0; i < settings.count("audio.block_count"); ++i)
    encoder_.push_back(load_layer(weights, "a." + layer_prefix(i)));
  encoder_norm_ = LayerNorm::load(weights, "a.output_norm", size_);

  embeddings_ = Embeddings::load(weights, size_);
  token_positions_ = weights.weight("position_embd.weight", {size_.context, size_.width});
  for (int64_t i = 0; i < size_.layers; ++i) {
    decoder_.push_back(load_layer(weights, layer_prefix(i)));
    const std::string prefix = layer_prefix(i) + "cross_";
    cross_.push_back(
        {LayerNorm::load(weights, prefix + "attn_norm", size_), SelfAttention::load(weights, prefix, size_)});
  }
  decoder_norm_ = LayerNorm::load(weights, "output_norm", size_);
  alignment_heads_ = read_alignment_heads(settings, size_);
}

Whisper::Layer Whisper::load_layer(Weights& weights, const std::string& prefix) const {
  return {LayerNorm::load(weights, prefix + "attn_norm", size_), SelfAttention::load(weights, prefix, size_),
          LayerNorm::load(weights, prefix + "ffn_norm", size_), FeedForward::load(weights, prefix, size_, gelu_erf)};
}

Tensor Whisper::encode(const Tensor& mel, Type key_type) const {
  Tensor x = gelu_erf(convolve_in_time(mel, first_convolution_, 1));
  x = gelu_erf(convolve_in_time(x, second_convolution_, 2)) + frame_positions_;
  for (const Layer& layer : encoder_) {
    const SelfAttention& products = layer.attention;
    const Tensor normed = layer.attention_norm(x);
    const Tensor queries = products.query(normed);
    const Tensor keys = cast(products.key(normed), key_type);
    const Tensor values = cast(products.value(normed), key_type);
    x = x + products.output(attention(in_heads(queries), in_heads(keys), in_heads(values)).reshape(x.shape()));
    x = x + layer.feed_forward(layer.feed_forward_norm(x));
  }
  return encoder_norm_(x);
}

void Whisper::listen(const Tensor& mel, const Tensor& slots, std::span<LayerCache> heard) const {
  const Tensor sound = encode(mel, heard[0].keys.type());
  for (int64_t i = 0; i < size_.layers; ++i) {
    heard[i].keys = set_rows(heard[i].keys, slots, cross_[i].products.key(sound));
    heard[i].values = set_rows(heard[i].values, slots, cross_[i].products.value(sound));
  }
}

Whisper::Decoded Whisper::decode(const Batch& batch, std::span<LayerCache> cache, const Heard& heard) const {
  Decoded decoded;
  Tensor x = get_rows(embeddings_.table, batch.tokens) + get_rows(token_positions_, batch.positions);
  for (int64_t i = 0; i < size_.layers; ++i) {
    const Layer& layer = decoder_[i];
    const auto& [cross_norm, cross] = cross_[i];
    x = x + layer.attention(layer.attention_norm(x), batch, cache[i]);
    decoded.queries.push_back(in_heads(cross.query(cross_norm(x))));
    const Tensor mixed = attention(decoded.queries[i], in_heads(heard.cache[i].keys), in_heads(heard.cache[i].values),
                                   {.positions = heard.last_frames, .paging = heard.paging});
    x = x + cross.output(mixed.reshape(x.shape()));
    x = x + layer.feed_forward(layer.feed_forward_norm(x));
  }
  decoded.logits = embeddings_.head(decoder_norm_(wanted_rows(x, batch)));
  return decoded;
}

}  // namespace nybble
