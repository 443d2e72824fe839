// Products by cuBLAS, among them the general Product: any strides, batches and formats, in F32.
#include "devices/cuda/blas.h"

#include <cublas_v2.h>

#include "base/arithmetic.h"
#include "devices/cuda/get_rows.h"
#include "devices/cuda/lower.h"
#include "graph/ops/product.h"

namespace nybble::cuda {
namespace {

/// The scratch that a tensor needs to be contiguous F32.
int64_t copy_bytes(const Tensor& tensor) {
  return tensor.type() == Type::F32 && tensor.is_contiguous()
             ? 0
             : round_up(tensor.shape().elements() * 4, Memory::kAlignment);
}

Operand as_floats(const Context& context, const Memory& memory, const Tensor& tensor, std::byte* scratch) {
  if (copy_bytes(tensor) == 0) return memory[tensor];
  const Operand copy{scratch, tensor.shape().padded(), contiguous_strides(Type::F32, tensor.shape())};
  decode_rows(context, memory[tensor], copy);
  return copy;
}

}  // namespace

void multiply(Context& context, const Gemm& gemm) {
  // cuBLAS counts in columns, so it sees the transposed equation.
  const float one = 1;
  const float zero = 0;
  const cudaDataType type = gemm.type == Type::F32 ? CUDA_R_32F : CUDA_R_16F;
  const cublasStatus_t status =
      gemm.batch == 1
          ? cublasGemmEx_64(context.blas(), CUBLAS_OP_T, CUBLAS_OP_N, gemm.outputs, gemm.tokens, gemm.width, &one,
                            gemm.weight, type, gemm.width, gemm.x, type, gemm.width, &zero, gemm.result, CUDA_R_32F,
                            gemm.result_stride, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT)
          : cublasGemmStridedBatchedEx_64(context.blas(), CUBLAS_OP_T, CUBLAS_OP_N, gemm.outputs, gemm.tokens,
                                          gemm.width, &one, gemm.weight, type, gemm.width, gemm.outputs * gemm.width,
                                          gemm.x, type, gemm.width, gemm.tokens * gemm.width, &zero, gemm.result,
                                          CUDA_R_32F, gemm.result_stride, gemm.tokens * gemm.result_stride, gemm.batch,
                                          CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
  require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed to multiply: {}", cublasGetStatusString(status));
}

Lowered lower(Context& context, const Product& op, const Tensor& result) {
  const auto launch = [&context, op, result](const Memory& memory, std::byte* scratch) {
    const Operand out = memory[result];
    const int64_t width = op.x.shape()[-1];
    if (width == 0)
      return check(cudaMemsetAsync(out.data, 0, result.node().bytes(), context.stream()), "clearing memory");
    const Operand x = as_floats(context, memory, op.x, scratch);
    const Operand weight = as_floats(context, memory, op.weight, scratch + copy_bytes(op.x));
    // Consecutive matrices of x that share a weight are one taller matrix, and then the outer axis is one more of the
    // batch, unless its weights repeat.
    const int64_t repeats = x.sizes[0] / weight.sizes[0];
    const bool is_one_call = repeats == 1 || weight.sizes[1] == 1;
    const int64_t batch = is_one_call ? weight.sizes[0] * weight.sizes[1] : weight.sizes[1];
    const int64_t calls = is_one_call ? 1 : x.sizes[0];
    const int64_t tokens = x.rows() / calls / batch;
    const int64_t outputs = weight.sizes[2];
    for (int64_t i = 0; i < calls; ++i) {
      multiply(context, {Type::F32, x.row(i, 0, 0), weight.row(i / repeats, 0, 0),
                         out.as<float>() + i * batch * tokens * outputs, tokens, outputs, width, outputs, batch});
    }
  };
  return Kernel{launch, copy_bytes(op.x) + copy_bytes(op.weight)};
}

}  // namespace nybble::cuda
