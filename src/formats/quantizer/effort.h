#pragma once

#include "formats/quantizer/line_search.h"
#include "nybble/type.h"

namespace nybble::formats {

/// How widely a quantizer searches. Each trial is one pass over the weights.
struct Effort {
  Sweep sweep;                       ///< For each group's line.
  int scales = 1;                    ///< The stored scales that each group tries, where they are coarse.
  int mins = 1;                      ///< The stored mins that it tries with each of those.
  Sweep unit = {16, 0.8F, 1.1F, 1};  ///< For the scale of a block whose groups have scales.
};

Effort effort_for(Type type, bool has_importance);

}  // namespace nybble::formats
