// The two products of a layer of experts, for a few tokens.
#pragma once

#include "devices/cuda/experts/router.h"

namespace nybble::cuda {

/// The matrices are whole stacks, and the outputs one expert's.
struct BoundMixture {
  Router router;
  BoundProjection into;    ///< From each token to a gated row for each of its choices.
  BoundProjection out_of;  ///< From those rows. Its epilogue is that of their weighted sum.
};

bool can_stream_experts(const Context& context, const BoundMixture& mixture);
void stream_experts(const Context& context, const BoundMixture& mixture);

}  // namespace nybble::cuda
