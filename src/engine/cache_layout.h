#pragma once

#include "base/arithmetic.h"
#include "models/architecture.h"
#include "nybble/model.h"

namespace nybble {

inline constexpr int kPageSize = 64;
constexpr int64_t pages_for(int64_t tokens) { return ceil_div(tokens, kPageSize); }

/// A window keeps this many more tokens, so that guesses can be taken back.
inline constexpr int kWindowSlack = 64;

struct CacheSize {
  int64_t pages = 0;
  int64_t window_pages = 0;
  int64_t states = 0;
};

/// The tables that a model's layers need, and what they cost.
class CacheLayout {
 public:
  /// Throws if the types do not suit the layers.
  CacheLayout(std::vector<CacheNeed> needs, const CacheTypes& types);

  /// The widest of any layer. Zero if none has one.
  int64_t window() const { return window_; }
  bool has_states() const { return state_bytes_ > 0; }

  /// Room for so many sequences to fill the context, each with a mark.
  CacheSize size_for(int64_t context, int64_t sequences, int64_t step_tokens) const;
  /// It may be beyond any integer.
  double bytes(const CacheSize& size) const;
  std::vector<LayerCache> allocate(const Device& device, const CacheSize& size) const;

 private:
  std::vector<CacheNeed> needs_;
  CacheTypes types_;
  int64_t window_ = 0;
  double page_bytes_ = 0;
  double window_page_bytes_ = 0;
  double state_bytes_ = 0;
};

}  // namespace nybble
