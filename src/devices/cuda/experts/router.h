// Scoring and choosing experts.
#pragma once

#include "devices/cuda/stages.h"

namespace nybble::cuda {

struct Router {
  /// A warp holds all of a token's scores, and each of its lanes one choice.
  static constexpr int kMostExperts = 512;
  static constexpr int kMostUsed = 32;

  const float* scores = nullptr;  ///< [tokens, experts]
  int experts = 0;
  int used = 0;
  bool normalizes = false;
};

struct Choice {
  int expert;
  float share;
};

/// Past this many tokens, cuBLAS scores them sooner.
inline constexpr int kMostScoredTokens = 64;

/// scores [tokens, experts] = the input, after no more than an RMS norm, times the transpose of F32 `weights`.
void score_experts(const Context& context, const Prologue& in, const float* weights, int experts, float* scores);

/// Fills `choices` [tokens, used], the best first.
void choose_experts(const Context& context, const Router& router, int64_t tokens, Choice* choices);

}  // namespace nybble::cuda
