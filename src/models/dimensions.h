#pragma once

#include <string>

#include "models/settings.h"
#include "models/weights.h"

namespace nybble {

struct Dimensions {
  int64_t layers = 0;
  int64_t width = 0;
  int64_t feed_forward = 0;
  int64_t heads = 0;
  int64_t key_heads = 0;
  int64_t head_size = 0;
  int64_t vocabulary = 0;
  int64_t context = 0;  ///< The length that it was trained for.
  int64_t experts = 0;  ///< If there are any, `feed_forward` is the width of each.
  int64_t experts_used = 0;
  float epsilon = 1e-5F;          ///< Of every norm.
  bool context_is_limit = false;  ///< Later positions have no meaning at all, as with a table of positions.

  int64_t query_width() const { return heads * head_size; }
  int64_t key_width() const { return key_heads * head_size; }
};

/// Reads and checks the sizes that even a model without attention has.
Dimensions read_outline(const Settings& settings, const Weights& weights);
/// The same for those of a transformer. Few have layers that differ from the first.
Dimensions read_dimensions(const Settings& settings, const Weights& weights, int64_t layer = 0);
/// The reverse, under the architecture that `metadata` names.
void write_dimensions(const Dimensions& size, GgufMetadata& metadata);

/// How many tokens a layer sees, or zero for all. Unless the settings have a pattern, every `period`th sees all.
int64_t read_window(const Settings& settings, int64_t layer, int64_t period);

/// "blk.3.".
std::string layer_prefix(int64_t layer);

}  // namespace nybble
