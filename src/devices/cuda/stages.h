// A Projection with its addresses, in the form that kernels take, and the three ways to run one.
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

/// Activations as tensor cores take them: F16 in fragment order, each row padded with zeros and divided by its scale.
struct Halves {
  std::byte* rows = nullptr;
  float* scales = nullptr;
  int64_t width = 0;  ///< Padded.

  /// Lays them out from `scratch` on.
  Halves(const Prologue& prologue, std::byte* scratch);
  Halves() = default;
  static int64_t bytes(const Prologue& prologue);
};

void run_prologue(const Context& context, const Prologue& prologue, const Halves& halves);

/// The products of a projection, before its epilogues: F32 [splits, tokens, columns]. The columns are each matrix's
/// strips in turn, and the splits add up to the product.
struct Products {
  float* sums = nullptr;
  int64_t columns = 0;
  int splits = 1;
  const float* token_scales = nullptr;  ///< If given, the sums still lack these and the rows' powers of two.
};

int64_t product_columns(const BoundProjection& projection);
void run_epilogues(const Context& context, const BoundProjection& projection, const Products& products);

/// One kernel that does everything, for a few tokens. It declines what does not fit its shared memory.
std::optional<Kernel> lower_few_tokens(Context& context, const Projection& op);
/// Tensor cores on the packed weights, for dozens of tokens.
Kernel lower_batch(Context& context, const Projection& op);
/// Weights decoded to F16 for cuBLAS, for prompts.
Kernel lower_prompt(Context& context, const Projection& op);

}  // namespace nybble::cuda
