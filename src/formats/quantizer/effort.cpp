#include "formats/quantizer/effort.h"

namespace nybble::formats {

// Each gives less error than ggml's quantizer, in less time. ggml searches longer when it has importances, and so may
// these.
Effort effort_for(Type type, bool has_importance) {
  using enum Type;
  switch (type) {
    case Q4_0: return has_importance ? Effort{{32, 0.75F, 1.25F, 1}} : Effort{{2, 0.95F, 0.95F}};
    case Q5_0: return has_importance ? Effort{{32, 0.8F, 1.12F, 1}} : Effort{{2, 0.97F, 0.97F}};
    case Q4_1: return has_importance ? Effort{{64, 0.85F, 1.2F, 2}} : Effort{};
    case Q5_1: return has_importance ? Effort{{64, 0.88F, 1.1F, 2}} : Effort{{2, 0.98F, 0.98F}};
    case Q8_0: return {{6, 0.96F, 1}};
    case Q2_K: return {{24, 0.8F, 1.8F, 2}, 3, 3};
    case Q3_K: return has_importance ? Effort{{16, 0.7F, 1.35F, 1}, 3} : Effort{{5, 0.8F, 1.3F}, 2};
    case Q4_K: return {{24, 0.85F, 1.2F, 1}, 5, 3};
    case Q5_K: return {{24, 0.88F, 1.1F, 1}, 5, 3};
    case Q6_K: return {{32, 0.75F, 1.04F}, 5};
    case TQ1_0:
    case TQ2_0: return {{3, 1.5F, 4.5F, 2}};
    // One start takes the farthest weight to 1, which keeps a ternary model exact.
    case Q2_0: return {{3, 0.1F, 2.1F, 2}};
    case IQ4_NL: return {{16, 0.7F, 1.25F, 1}};
    case IQ4_XS: return {{14, 0.7F, 1.25F}, 3};
    case MXFP4: return {{}, 2};
    case NVFP4: return {{}, 9};
    case IQ1_S: return {{2, 2, 2}, 2};
    case IQ1_M: return {{2, 2, 2}, has_importance ? 2 : 1};
    case IQ2_XXS:
    case IQ2_XS:
    case IQ2_S: return {{4, 0.8F, 1.5F, 1}, 3};
    case IQ3_XXS:
    case IQ3_S: return {{6, 0.7F, 1.3F, 1}, 3};
    default: return {};
  }
}

}  // namespace nybble::formats
