// What kernels need from their device: a stream, its limits, and a way to report bad data.
#pragma once

#include <cuda_runtime_api.h>

#include <memory>

#include "backend/backend.h"
#include "devices/cuda/fault.h"

struct cublasContext;

namespace nybble::cuda {

/// Throws if a call failed.
void check(cudaError_t status, std::string_view doing);

template <class T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

/// For the device's own small needs. Tensors come from Backend::allocate.
template <class T>
Owned<T> device_memory(size_t bytes) {
  void* memory = nullptr;
  check(cudaMalloc(&memory, bytes), "allocating memory");
  return {static_cast<T*>(memory), [](T* unused) { cudaFree(unused); }};
}

struct Grid {
  dim3 blocks;
  int threads = 256;
  int64_t shared_bytes = 0;
};

/// `count` as a grid's first size. Throws if it is too large for one.
unsigned grid_size(int64_t count);

class Context {
 public:
  /// How many words `counters` has.
  static constexpr int kCounters = 1 << 20;

  explicit Context(int ordinal);

  /// Makes this the calling thread's device.
  void activate() const;
  cudaStream_t stream() const { return stream_.get(); }
  int multiprocessors() const { return multiprocessors_; }
  /// The most shared memory that a block can have.
  int64_t shared_limit() const { return shared_limit_; }
  Fault* fault() const { return fault_.get(); }
  /// Zeros on the device, which a kernel that uses them leaves as zeros.
  unsigned* counters() const { return counters_.get(); }
  /// cuBLAS on this stream. It starts at its first use, which takes a while.
  cublasContext* blas();

  /// Where the hardware allows, the kernel starts while the ones before it still run: see `wait_for_inputs`.
  template <class Arguments>
  void launch(void (*kernel)(Arguments), const Grid& grid, const std::type_identity_t<Arguments>& arguments) const {
    launch(reinterpret_cast<const void*>(kernel), grid, &arguments);
  }

  /// Waits for the stream, and throws if a kernel failed or reported a fault.
  void wait() const;

 private:
  void launch(const void* kernel, const Grid& grid, const void* arguments) const;

  int ordinal_;
  int multiprocessors_ = 0;
  int shared_limit_ = 0;
  bool overlaps_launches_ = false;
  Owned<CUstream_st> stream_{nullptr, nullptr};
  Owned<Fault> fault_{nullptr, nullptr};
  Owned<unsigned> counters_{nullptr, nullptr};
  Owned<std::byte> blas_workspace_{nullptr, nullptr};
  Owned<cublasContext> blas_{nullptr, nullptr};
};

/// The architecture, such as 90, that the running kernels were compiled for; zero if none fits the active device.
int compiled_architecture();

}  // namespace nybble::cuda
