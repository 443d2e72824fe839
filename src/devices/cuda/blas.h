#pragma once

#include "devices/cuda/context.h"

namespace nybble::cuda {

/// For each of `batch` consecutive matrices, F32 result [tokens, outputs] = x [tokens, width] times the transpose of
/// weight [outputs, width]. Both inputs are contiguous, and of one type: F32 or F16.
struct Gemm {
  Type type = Type::F32;
  const std::byte* x = nullptr;
  const std::byte* weight = nullptr;
  float* result = nullptr;
  int64_t tokens = 0;
  int64_t outputs = 0;
  int64_t width = 0;
  int64_t result_stride = 0;  ///< In elements, from one token to the next.
  int64_t batch = 1;
};

void multiply(Context& context, const Gemm& gemm);

}  // namespace nybble::cuda
