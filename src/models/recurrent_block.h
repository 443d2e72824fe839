#pragma once

#include "models/blocks.h"

namespace nybble {

struct RecurrentSizes {
  int64_t window = 0;  ///< Of the convolution.
  int64_t inner = 0;   ///< The values of all heads.
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t key_size = 0;

  static RecurrentSizes read(const Settings& settings);
  void write(GgufMetadata& metadata) const;

  int64_t head_size() const { return inner / heads; }
  int64_t key_width() const { return key_heads * key_size; }
  /// What is convolved: queries, keys and values.
  int64_t channels() const { return 2 * key_width() + inner; }
};

/// What Mamba-2 and gated delta nets share: a short causal convolution, then a scan that carries a state.
struct ConvolvedScan {
  /// A run of sequences, in the form that the scans take.
  struct Part {
    Run run;
    int64_t first_token;
    Tensor convolved;  ///< [sequences, tokens, channels]
    Tensor states;
    StateOptions options;

    /// A view [sequences, tokens, count, size] of the convolved channels from `first` on.
    Tensor heads(int64_t first, int64_t count, int64_t size) const;
    /// Its rows of x [all tokens, width], as [sequences, tokens, width].
    Tensor rows_of(const Tensor& x) const;
  };
  using Scan = std::function<Recurrent(const Part& part)>;

  RecurrentSizes size;
  Tensor weight;
  Tensor bias;

  static ConvolvedScan load(Weights& weights, const std::string& prefix, const RecurrentSizes& size);
  CacheNeed need() const {
    return {.recent_size = (size.window - 1) * size.channels(), .state_size = size.inner * size.key_size};
  }
  /// From x [tokens, channels] to [tokens, inner].
  Tensor operator()(const Tensor& x, const Batch& batch, LayerCache& cache, const Scan& scan) const;
};

}  // namespace nybble
