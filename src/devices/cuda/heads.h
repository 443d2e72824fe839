// The stages of a Projection that need a whole head or block of outputs, which no block of a product has.
#pragma once

#include "devices/cuda/stages.h"

namespace nybble::cuda {

/// Whether the branch's stages from its norm of heads on are left to `finish_heads`.
bool needs_heads(const Projection::Branch& branch);
bool can_finish_heads(const Projection::Branch& branch);

/// `products` has the F32 [tokens, outputs] that each such branch has come to.
void finish_heads(const Context& context, const Projection& op, const Memory& memory,
                  std::span<float* const, Projection::kMaxBranches> products);

}  // namespace nybble::cuda
