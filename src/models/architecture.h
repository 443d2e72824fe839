// What an architecture gives the engine, and what it is given.
#pragma once

#include <memory>
#include <span>
#include <vector>

#include "models/dimensions.h"
#include "nybble/operations/attention.h"

namespace nybble {

/// What a layer keeps of the tokens that it has read: their keys and values, or a state of fixed size.
struct CacheNeed {
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t window = 0;       ///< If positive, only the last so many tokens are needed.
  int64_t recent_size = 0;  ///< The floats of a convolution's latest inputs, for each sequence.
  int64_t state_size = 0;

  int64_t key_width() const { return key_heads * head_size; }
  bool operator==(const CacheNeed&) const = default;
};

/// The tables for one need, which all sequences share.
struct LayerCache {
  Tensor keys;  ///< [slots, key width], in pages.
  Tensor values;
  Tensor recent;  ///< F32 [states, recent size]
  Tensor state;   ///< F32 [states, state size]
};

/// Where a step's tokens lie in tables of keys and values.
struct Placement {
  Tensor slots;  ///< I32 [tokens]: the row that each one fills.
  Paging paging;
};

/// Consecutive sequences of a step that each have the same number of tokens in it.
struct Run {
  int64_t sequences = 0;
  int64_t tokens = 0;

  bool operator==(const Run&) const = default;
};

/// The tokens of one step, from any number of sequences.
struct Batch {
  Tensor tokens;     ///< I32 [tokens]
  Tensor positions;  ///< I32 [tokens]: each one's place in its sequence.
  Tensor last_seen;  ///< I32 [tokens]: the last position that each attends to, which is its own but in encoders.
  Tensor wanted;     ///< I32 [rows]: the tokens whose logits are wanted. All of them, if it is left out.
  Placement whole;
  Placement windowed;
  Tensor old_states;  ///< I32 [sequences]: the row of the state that each starts from.
  Tensor new_states;  ///< The row that it leaves its state in, which may be the same.
  std::vector<Run> runs;
  int64_t context = 0;  ///< The most tokens that any sequence will ever have.
};

/// How an encoder makes one vector of a text's. Numbered as in GGUF files.
enum class Pooling : uint8_t { kNotAnEncoder, kMean, kFirst, kLast };

class Architecture {
 public:
  explicit Architecture(const Dimensions& size) : size_(size) {}
  virtual ~Architecture() = default;

  const Dimensions& dimensions() const { return size_; }
  /// In the order of the layers.
  virtual std::vector<CacheNeed> needs() const = 0;
  virtual Pooling pooling() const { return Pooling::kNotAnEncoder; }
  /// Builds the logits [rows, vocabulary], or an encoder's vectors [rows, width]. Replaces the tables of each need with
  /// the written ones.
  virtual Tensor logits(const Batch& batch, std::span<LayerCache> cache) const = 0;

 protected:
  Dimensions size_;
};

/// The length of a row of `logits`.
inline int64_t output_width(const Architecture& architecture) {
  const Dimensions& size = architecture.dimensions();
  return architecture.pooling() == Pooling::kNotAnEncoder ? size.vocabulary : size.width;
}

/// Ends the message that refuses an architecture.
inline constexpr std::string_view kOtherArchitectures =
    "; llama.cpp runs others on Nybble's kernels through the ggml plug-in (docs/ggml-plugin.md)";

/// The architecture that the settings name. Throws, with the choices, if there is none.
std::unique_ptr<Architecture> load_architecture(const Settings& settings, Weights& weights);

std::unique_ptr<Architecture> load_bert(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_gemma3(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_gemma4(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_gpt2(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_gpt_oss(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_llama(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_mamba2(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_qwen2(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_qwen3(const Settings& settings, Weights& weights);
std::unique_ptr<Architecture> load_qwen35(const Settings& settings, Weights& weights);

}  // namespace nybble
