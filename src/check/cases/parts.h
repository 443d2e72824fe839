// Pieces that the cases of several files share.
#pragma once

#include "check/cases.h"

namespace nybble::check {

/// Token counts on both sides of each point at which some device changes kernels.
inline constexpr std::array<int64_t, 14> kTokenCounts = {1, 2, 4, 7, 8, 9, 16, 17, 32, 33, 64, 65, 130, 300};

inline constexpr int64_t kLargeWidth = 4096;
/// For timing: too large for the device's caches.
inline Tensor large(Builder& b, Type type = Type::F32, Range range = {}) {
  return b.array({b.many_rows(), kLargeWidth}, type, range);
}

inline Tensor gain(Builder& b, int64_t width) { return b.array({width}, Type::F32, Range{0.5F, 1.5F}); }

inline Rotation random_rotation(Builder& b, int64_t tokens, int64_t pairs) {
  const Tensor angles = b.input({tokens, pairs}, Type::F32, {-4, 4});
  return {cos(angles), sin(angles)};
}

/// One sequence's part in a step.
struct Turn {
  int64_t past;    ///< Keys that it already has.
  int64_t tokens;  ///< Tokens that it adds.
};

/// A step of several sequences, whose pages are scattered over one cache.
class PagedStep {
 public:
  PagedStep(Builder& b, const std::vector<Turn>& turns, int page_size = 64);

  int64_t tokens() const { return options_.positions.shape()[0]; }
  /// The positions and the paging.
  const AttentionOptions& options() const { return options_; }
  /// Where each token's key and value belong.
  Tensor rows() const { return builder_->input_of({tokens()}, new_rows_, Type::I32); }
  /// Random [rows, heads, size] up to each sequence's last token, and NaN in every other row.
  Tensor cache(int64_t heads, int64_t size, Type type) const;

 private:
  Builder* builder_;
  AttentionOptions options_;
  std::vector<float> new_rows_;
  std::vector<bool> is_live_;
};

}  // namespace nybble::check
