#pragma once

#include "models/blocks.h"

namespace nybble {

struct LlamaLayer {
  RmsNorm attention_norm;
  SelfAttention attention;
  RmsNorm feed_forward_norm;
  TokenWise feed_forward;
};

using LayerLoader = std::function<LlamaLayer(const Dimensions& size, int64_t index)>;

/// Llama's plan, around layers of any kind.
std::unique_ptr<Architecture> load_like_llama(const Settings& settings, Weights& weights,
                                              const LayerLoader& load_layer);

}  // namespace nybble
