// A Projection with its addresses, in the form that kernels take, and the two ways to run one.
#pragma once

#include "devices/cuda/context.h"
#include "devices/cuda/tiles.h"
#include "graph/ops/projection.h"

namespace nybble::cuda {

struct Prologue {
  const float* x = nullptr;
  const float* gain = nullptr;
  const float* bias = nullptr;
  int64_t tokens = 0;
  int width = 0;
  float epsilon = 0;
  bool normalizes = false;
  bool centers = false;
};

struct Epilogue {
  int64_t outputs = 0;
  const float* bias = nullptr;
  const float* multiplier_bias = nullptr;
  Scalar activation;
  bool is_activated = false;
  bool is_gated = false;
  const float* cos = nullptr;  ///< Of adjacent pairs.
  const float* sin = nullptr;
  int pairs = 0;
  int head_size = 0;
  const float* residual = nullptr;
  Operand rows;
  std::byte* result = nullptr;
  Type result_type = Type::F32;
  int64_t result_rows = 0;
  bool is_in_quads = false;  ///< Whether every four outputs of the result and the residual are aligned.
  Fault* fault = nullptr;
};

struct Branch {
  std::array<Matrix, 2> matrices;  ///< The second is the multiplier's, if it is gated.
  Epilogue epilogue;

  constexpr int products() const { return epilogue.is_gated ? 2 : 1; }
};

struct BoundProjection {
  Prologue prologue;
  std::array<Branch, Projection::kMaxBranches> branches;
  int branch_count = 0;

  std::span<const Branch> used() const { return std::span(branches).first(branch_count); }
};

/// With no memory, every address is null: enough to plan with.
BoundProjection bind(const Context& context, const Projection& op, const Memory* memory = nullptr);

/// One kernel that does everything, for a few tokens. It declines what does not fit its shared memory.
std::optional<Kernel> lower_few_tokens(Context& context, const Projection& op);
/// Three kernels at most, for any number of tokens.
Kernel lower_batch(Context& context, const Projection& op);

}  // namespace nybble::cuda
