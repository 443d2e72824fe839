#include "devices/cuda/limits.h"

#include <cublas_v2.h>

#include "base/stopwatch.h"
#include "devices/cuda/blas.h"
#include "formats/random.h"

namespace nybble::cuda {
namespace {

constexpr int64_t kSide = 8192;
/// Four F32 matrices: many times the size of any cache.
constexpr int64_t kBytes = 4 * kSide * kSide * sizeof(float);
constexpr int kRounds = 3;

}  // namespace

Limits measure_limits(Context& context, Backend& backend) {
  const Buffer buffer = backend.allocate(kBytes, Use::kArena);
  std::byte* first = buffer.get();
  std::byte* second = first + kBytes / 2;
  auto* result = reinterpret_cast<float*>(second);
  const auto copy = [&](std::byte* to, int64_t bytes) {
    check(cudaMemcpyAsync(to, first, bytes, cudaMemcpyDeviceToDevice, context.stream()), "copying");
  };
  const auto seconds = [&](int times, const auto& work) {
    return least_seconds(kRounds,
                         [&] {
                           for (int i = 0; i < times; ++i) work();
                           context.wait();
                         }) /
           times;
  };
  // A GPU multiplies zeros faster than it does real numbers. These are reasonable as F16, and in pairs as F32.
  std::vector<std::byte> numbers(1 << 20);
  formats::fill_random(Type::F16, numbers, 1);
  backend.upload(first, numbers);
  for (int64_t filled = std::ssize(numbers); filled < kBytes; filled *= 2) copy(first + filled, filled);

  const double copying = seconds(8, [&] { copy(second, kBytes / 2); });
  const double reading = seconds(1, [&] {
    float sum = 0;
    const cublasStatus_t status = cublasSasum(context.blas(), kBytes / 4, reinterpret_cast<float*>(first), 1, &sum);
    require(status == CUBLAS_STATUS_SUCCESS, "cuBLAS failed to sum: {}", cublasGetStatusString(status));
  });
  const auto rate = [&](Type type, int times) {
    const Gemm gemm{type, first, first + kBytes / 4, result, kSide, kSide, kSide, kSide};
    return 2.0 * kSide * kSide * kSide / seconds(times, [&] { multiply(context, gemm); });
  };
  const double halves = rate(Type::F16, 4);
  return {kBytes / std::min(copying, reading), {rate(Type::F32, 1), halves, halves}};
}

}  // namespace nybble::cuda
