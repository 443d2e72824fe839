// Whisper: an encoder of 30 seconds of sound, and a decoder that attends to it.
#pragma once

#include "models/blocks.h"

namespace nybble {

class Whisper {
 public:
  static constexpr std::string_view kArchitecture = "whisper";
  /// The encoder's rows for a window: one for each 20 ms.
  static constexpr int64_t kFrames = 1500;

  struct Head {
    int64_t layer;
    int64_t head;
  };

  /// The sound that each token of a step attends to.
  struct Heard {
    std::span<const LayerCache> cache;
    Tensor last_frames;  ///< I32 [tokens]
    Paging paging;
  };

  struct Decoded {
    Tensor logits;
    std::vector<Tensor> queries;  ///< Each layer's for the sound: [tokens, heads, head size].
  };

  Whisper(const Settings& settings, Weights& weights);
  /// Sets what it needs beside the decoder's Dimensions.
  static void write_encoder_settings(GgufMetadata& metadata, int64_t layers, int64_t bands);

  const Dimensions& dimensions() const { return size_; }
  int64_t bands() const { return bands_; }
  /// Those whose attention follows the words through time.
  std::span<const Head> alignment_heads() const { return alignment_heads_; }

  /// Encodes a spectrogram [2 * kFrames, bands], and writes each decoder layer's keys and values of it at `slots`.
  void listen(const Tensor& mel, const Tensor& slots, std::span<LayerCache> heard) const;
  Decoded decode(const Batch& batch, std::span<LayerCache> cache, const Heard& heard) const;

 private:
  struct Layer {
    LayerNorm attention_norm;
    SelfAttention attention;
    LayerNorm feed_forward_norm;
    FeedForward feed_forward;
  };

  struct CrossAttention {
    LayerNorm norm;
    SelfAttention products;
  };

  Layer load_layer(Weights& weights, const std::string& prefix) const;
  Tensor encode(const Tensor& mel, Type key_type) const;
  Tensor in_heads(const Tensor& rows) const { return rows.reshape({-1, size_.heads, size_.head_size}); }

  Dimensions size_;
  int64_t bands_;
  std::vector<Head> alignment_heads_;
  Linear first_convolution_;
  Linear second_convolution_;
  Tensor frame_positions_;
  std::vector<Layer> encoder_;
  LayerNorm encoder_norm_;
  Embeddings embeddings_;
  Tensor token_positions_;
  std::vector<Layer> decoder_;
  std::vector<CrossAttention> cross_;
  LayerNorm decoder_norm_;
};

}  // namespace nybble
