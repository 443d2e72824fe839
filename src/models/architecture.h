// What an architecture gives the engine, and what it is given.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/dimensions.h"
#include "nybble/operations/attention.h"

namespace nybble {

/// One layer's keys and values: two tables [slots, key width] that all sequences share in pages.
struct LayerCache {
  Tensor keys;
  Tensor values;
};

/// The tokens of one step, from any number of sequences.
struct Batch {
  Tensor tokens;     ///< I32 [tokens]
  Tensor positions;  ///< I32 [tokens]: each one's place in its sequence.
  Tensor slots;      ///< I32 [tokens]: the cache row that each one fills.
  Paging paging;
  Tensor wanted;  ///< I32 [rows]: the tokens whose logits are wanted. All of them, if it is left out.
};

class Architecture {
 public:
  virtual ~Architecture() = default;

  virtual const Dimensions& dimensions() const = 0;
  /// Builds the logits [rows, vocabulary], and replaces each layer's tables with the written ones.
  virtual Tensor logits(const Batch& batch, std::span<LayerCache> cache) const = 0;
};

/// Ends the message that refuses an architecture.
inline constexpr std::string_view kOtherArchitectures =
    "; llama.cpp runs others on Nybble's kernels through the ggml plug-in (docs/ggml-plugin.md)";

/// The architecture that the settings name. Throws, with the choices, if there is none.
std::unique_ptr<Architecture> load_architecture(const Settings& settings, Weights& weights);

std::unique_ptr<Architecture> load_gpt2(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_llama(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_qwen2(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_qwen3(const Settings& settings, Weights& weights);

}  // namespace nybble
