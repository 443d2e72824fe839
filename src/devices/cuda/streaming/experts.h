// The products of experts, for a few tokens each. The matrices are whole stacks, and the outputs one expert's.
#pragma once

#include "devices/cuda/experts/router.h"

namespace nybble::cuda {

struct BoundMixture {
  Router router;
  Choice* choices;         ///< Room for [tokens, used].
  BoundProjection into;    ///< From each token to a gated row for each of its choices.
  BoundProjection out_of;  ///< From those rows. Its epilogue is that of their weighted sum.
};

/// Two kernels in which each token reads its own experts.
bool can_stream_experts(const Context& context, const BoundMixture& mixture);
void stream_experts(const Context& context, const BoundMixture& mixture);

/// Choices that have been sorted by expert.
struct SortedChoices {
  static constexpr int kStreamedSize = 8;

  int experts = 0;
  int choices = 0;
  int group_size = 0;
  int group_count = 0;
  Group* groups = nullptr;
  int* order = nullptr;  ///< The choice at each place of each group.
};

/// One kernel for groups of kStreamedSize. It tells whether the product was small enough to be launched.
bool stream_groups(const Context& context, const BoundProjection& product, const SortedChoices& sorted);

}  // namespace nybble::cuda
