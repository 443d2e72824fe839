#include "devices/cuda/context.h"

#include <cublas_v2.h>

#include <limits>
#include <utility>

#include "graph/ops/rows.h"

namespace nybble::cuda {
namespace {

// What NVIDIA recommends for Hopper. Giving cuBLAS its own keeps it from allocating inside a graph.
constexpr size_t kBlasWorkspaceBytes = 32 << 20;

}  // namespace

void check(cudaError_t status, std::string_view doing) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears the error, unless it is one that has ended the device's use.
  fail("CUDA failed while {}: {}", doing, cudaGetErrorString(status));
}

unsigned grid_size(int64_t count) {
  require(count <= std::numeric_limits<int>::max(), "a tensor is too large for CUDA: it needs {} blocks", count);
  return static_cast<unsigned>(count);
}

Context::Context(int ordinal) : ordinal_(ordinal) {
  activate();
  check(cudaDeviceGetAttribute(&multiprocessors_, cudaDevAttrMultiProcessorCount, ordinal), "opening the device");
  check(cudaDeviceGetAttribute(&shared_limit_, cudaDevAttrMaxSharedMemoryPerBlockOptin, ordinal), "opening the device");
  const int architecture = compiled_architecture();
  require(architecture > 0, "this build has no kernels for cuda:{}; build it again on this machine", ordinal);
  overlaps_launches_ = architecture >= 90;

  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), "creating a stream");
  stream_ = {stream, [](cudaStream_t unused) { cudaStreamDestroy(unused); }};
  void* fault = nullptr;
  check(cudaHostAlloc(&fault, sizeof(Fault), cudaHostAllocMapped), "allocating pinned memory");
  fault_ = {new (fault) Fault{}, [](Fault* unused) { cudaFreeHost(unused); }};
  counters_ = device_memory<unsigned>(kCounters * sizeof(unsigned));
  check(cudaMemsetAsync(counters(), 0, kCounters * sizeof(unsigned), stream), "clearing memory");
}

void Context::activate() const { check(cudaSetDevice(ordinal_), "choosing the device"); }

cublasContext* Context::blas() {
  if (blas_) return blas_.get();
  blas_workspace_ = device_memory<std::byte>(kBlasWorkspaceBytes);
  cublasHandle_t handle = nullptr;
  const cublasStatus_t status = cublasCreate(&handle);
  require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS does not start: {}", cublasGetStatusString(status));
  blas_ = {handle, [](cublasHandle_t unused) { cublasDestroy(unused); }};
  cublasSetStream(handle, stream());
  cublasSetWorkspace(handle, blas_workspace_.get(), kBlasWorkspaceBytes);
  cublasSetMathMode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION);
  return handle;
}

void Context::launch(const void* kernel, const Grid& grid, const void* arguments) const {
  if (grid.shared_bytes > 0) {
    // Kernels share a multiprocessor only if they divide its memory between cache and shared in the same way.
    cudaFuncAttributes attributes{};
    check(cudaFuncGetAttributes(&attributes, kernel), "preparing a kernel");
    const int most = shared_limit_ - static_cast<int>(attributes.sharedSizeBytes);
    if (attributes.maxDynamicSharedSizeBytes != most) {
      check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most), "preparing a kernel");
      check(
          cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, cudaSharedmemCarveoutMaxShared),
          "preparing a kernel");
    }
  }
  cudaLaunchAttribute overlap{.id = cudaLaunchAttributeProgrammaticStreamSerialization};
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{grid.blocks, dim3(grid.threads), static_cast<size_t>(grid.shared_bytes),
                                  stream(),    &overlap,           overlaps_launches_ ? 1U : 0U};
  void* pointer = const_cast<void*>(arguments);
  check(cudaLaunchKernelExC(&config, kernel, &pointer), "launching a kernel");
}

void Context::wait() const {
  check(cudaStreamSynchronize(stream()), "running");
  if (fault_->operation[0] == 0) return;
  const Fault fault = std::exchange(*fault_, {});
  checked_index(fault.operation.data(), fault.index, fault.size);
  fail("{}: an index is out of range", fault.operation.data());  // Several threads wrote the numbers at once.
}

}  // namespace nybble::cuda
