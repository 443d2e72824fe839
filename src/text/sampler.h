#pragma once

#include <random>
#include <span>
#include <vector>

#include "nybble/sampling.h"
#include "nybble/token.h"

namespace nybble {

/// Throws, naming the option, if one is out of range.
void validate(const SamplingOptions& options);

/// Chooses the tokens of one sequence. It allocates only while its buffers are still growing.
class Sampler {
 public:
  explicit Sampler(const SamplingOptions& options);

  /// `history` is the sequence so far, prompt included, for the repeat penalty. Of equal logits the lowest id ranks
  /// first. A logit of -infinity rules its token out; NaN and +infinity are errors.
  Token sample(std::span<const float> logits, std::span<const Token> history = {});

  /// Whether `sample` is a plain argmax, which a device can take in its place.
  [[nodiscard]] bool is_argmax() const { return options_.temperature == 0 && options_.repeat_penalty == 1; }

 private:
  struct Candidate {
    float logit;
    Token token;

    /// Best first. The order is total, so that no library's sort has a choice.
    bool operator<(const Candidate& other) const {
      return logit != other.logit ? logit > other.logit : token < other.token;
    }
  };

  void find_recent(std::span<const Token> history, size_t vocabulary_size);
  void collect(std::span<const float> logits, size_t count);
  void add_recent(std::span<const float> logits);
  void keep_best(size_t count);
  void keep_likely(float best);
  Token draw(float best);

  SamplingOptions options_;
  std::mt19937_64 random_;
  std::vector<Candidate> candidates_;
  std::vector<int32_t> peaks_;  ///< The greatest logit of each block.
  std::vector<int32_t> ranked_peaks_;
  std::vector<Token> recent_;  ///< Sorted.
};

}  // namespace nybble
