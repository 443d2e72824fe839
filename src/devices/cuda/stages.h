// A Projection with its addresses, in the form that kernels take, and the two ways to run one.
#pragma once

#include "devices/cuda/context.h"
#include "devices/cuda/scratch.h"
#include "devices/cuda/tiles.h"
#include "graph/ops/projection.h"

namespace nybble::cuda {

/// Kernels count the bytes of a group of 128 tokens in 32 bits.
inline constexpr int64_t kMostWidth = 1 << 22;

/// Where tensors lie. With no memory, every address is null: enough to plan with.
struct Addresses {
  const Memory* memory = nullptr;

  Operand operator[](const Tensor& tensor) const { return memory != nullptr ? (*memory)[tensor] : Operand{}; }
  const float* floats(const Tensor& tensor) const { return (*this)[tensor].as<const float>(); }
  Matrix matrix(const Tensor& weight) const {
    return weight ? Matrix(weight.type(), weight.shape().rows(), weight.shape()[-1], (*this)[weight].data) : Matrix();
  }
};

struct Prologue {
  const float* x = nullptr;
  const float* gain = nullptr;
  const float* bias = nullptr;
  int64_t tokens = 0;
  int width = 0;
  float epsilon = 0;
  bool normalizes = false;
  bool centers = false;

  static Prologue of(const Tensor& x, const std::optional<Norm>& norm, int64_t width, const Addresses& at);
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

  /// Sets the result, after the residual.
  void end_in(void* address) {
    result = static_cast<std::byte*>(address);
    const uintptr_t addresses = reinterpret_cast<uintptr_t>(result) | reinterpret_cast<uintptr_t>(residual);
    is_in_quads = outputs % 4 == 0 && addresses % 16 == 0;
  }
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

/// Some tokens that use one matrix of a stack.
struct Group {
  int matrix;
  int count;  ///< Zero for a group that is not needed.
};

/// A way to run projections of one shape.
struct Method {
  std::function<void(const BoundProjection& projection, Scratch& scratch)> run;
  int64_t scratch_bytes = 0;
};

/// Whether the streaming kernels can read this input.
bool is_streamable(const Tensor& x, const std::optional<Norm>& norm);
/// One kernel that does everything, for a few tokens. It declines what does not fit its shared memory.
std::optional<Method> plan_streaming(const Context& context, const BoundProjection& shapes);
/// Three kernels at most, for any number of tokens.
Method plan_batch(const Context& context, const BoundProjection& shapes);

}  // namespace nybble::cuda
