// The CUDA device: its memory, and plans replayed as CUDA graphs.
#include <cuda.h>

#include <algorithm>

#include "backend/driver.h"
#include "base/arithmetic.h"
#include "devices/cuda/limits.h"
#include "devices/cuda/lower.h"
#include "devices/cuda/packing.h"
#include "devices/cuda/tiles.h"
#include "graph/ops/attention.h"
#include "graph/ops/expert_product.h"
#include "graph/ops/generate.h"
#include "graph/ops/interpolate.h"
#include "graph/ops/map.h"
#include "graph/ops/mixture.h"
#include "graph/ops/norm.h"
#include "graph/ops/product.h"
#include "graph/ops/projection.h"
#include "graph/ops/rearrange.h"
#include "graph/ops/recurrence.h"
#include "graph/ops/reduce.h"
#include "graph/ops/rope.h"
#include "graph/ops/rows.h"
#include "graph/ops/softmax.h"
#include "graph/ops/solve_triangular.h"
#include "graph/ops/sort.h"
#include "graph/ops/stencil.h"

namespace nybble::cuda {
namespace {

constexpr int kOldestArchitecture = 8;
// Weights pass through a buffer of about this size on their way to being packed.
constexpr int64_t kPieceBytes = 16 << 20;

using Executable = std::shared_ptr<CUgraphExec_st>;

Executable capture(cudaStream_t stream, const std::function<void()>& launch_all) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeThreadLocal), "recording a plan");
  cudaGraph_t recorded = nullptr;
  try {
    launch_all();
  } catch (...) {
    if (cudaStreamEndCapture(stream, &recorded) == cudaSuccess) cudaGraphDestroy(recorded);
    throw;
  }
  check(cudaStreamEndCapture(stream, &recorded), "recording a plan");
  const std::shared_ptr<CUgraph_st> graph(recorded, cudaGraphDestroy);
  cudaGraphExec_t executable = nullptr;
  check(cudaGraphInstantiate(&executable, graph.get()), "recording a plan");
  return {executable, cudaGraphExecDestroy};
}

class Cuda final : public Backend {
 public:
  Cuda(const DeviceInfo& info, const DeviceOptions& options, int ordinal) : Backend(info, options), context_(ordinal) {}

  std::optional<Kernel> lower(const Step& step) override {
    return lower_one_of<Projection, Mixture, Attention, Map, Norm, Rope, SetRows, GetRows, Product, ExpertProduct,
                        Softmax, Reduce, Scan, Sort, Rearrange, Generate, Stencil, Fold, Interpolate, Recurrence,
                        SolveTriangular>(step,
                                         [&](const auto& op) { return cuda::lower(context_, op, step.results[0]); });
  }

  // Recording costs more than a run saves, so it waits for the second: many prompt sizes never come again.
  std::function<void()> replayable(std::function<void()> launch_all) override {
    return [this, launch_all = std::move(launch_all), graph = Executable(), has_run = false]() mutable {
      context_.activate();
      if (!std::exchange(has_run, true)) return launch_all();
      if (!graph) graph = capture(context_.stream(), launch_all);
      check(cudaGraphLaunch(graph.get(), context_.stream()), "starting a plan");
    };
  }

  void wait() override { context_.wait(); }

  Limits measure_limits() override { return cuda::measure_limits(context_, *this); }

  void upload(std::byte* to, std::span<const std::byte> from) override {
    copy(to, from.data(), from.size(), cudaMemcpyHostToDevice);
  }
  void download(std::span<std::byte> to, const std::byte* from) override {
    copy(to.data(), from, to.size(), cudaMemcpyDeviceToHost);
  }

  std::optional<int64_t> packed_bytes(Type type, const Shape& shape) const override {
    if (shape.rows() != shape[-2] && shape[-2] % kStripRows != 0) return std::nullopt;  // No strip spans two matrices.
    return cuda::packed_bytes(type, shape.rows(), shape[-1]);
  }

  void pack(const Operand& weight, int64_t first_row, std::span<const std::byte> rows) override {
    for_each_piece(weight, first_row, rows, [&](const Piece& piece, std::span<const std::byte> bytes) {
      upload(piece.plain, bytes);
      cuda::pack(context_, piece);
    });
  }

  void unpack(const Operand& weight, std::span<std::byte> rows) override {
    for_each_piece(weight, 0, rows, [&](const Piece& piece, std::span<std::byte> bytes) {
      cuda::unpack(context_, piece);
      download(bytes, piece.plain);
    });
  }

 private:
  std::byte* acquire(int64_t bytes, Use use) override {
    context_.activate();
    void* memory = nullptr;
    const cudaError_t status = use == Use::kStaging ? cudaMallocHost(&memory, bytes) : cudaMalloc(&memory, bytes);
    if (status == cudaErrorMemoryAllocation) {
      cudaGetLastError();
      return nullptr;
    }
    check(status, "allocating memory");
    if (use == Use::kZeros) check(cudaMemsetAsync(memory, 0, bytes, context_.stream()), "clearing memory");
    return static_cast<std::byte*>(memory);
  }

  void release(std::byte* memory, int64_t /*bytes*/, Use use) noexcept override {
    cudaStreamSynchronize(context_.stream());
    use == Use::kStaging ? cudaFreeHost(memory) : cudaFree(memory);
  }

  int64_t unused_memory() const override {
    context_.activate();
    size_t unused = 0;
    size_t total = 0;
    check(cudaMemGetInfo(&unused, &total), "asking for the free memory");
    return static_cast<int64_t>(unused);
  }

  void copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
    context_.activate();
    if (bytes > 0) check(cudaMemcpyAsync(to, from, bytes, kind, context_.stream()), "copying");
  }

  template <class Bytes, class Action>
  void for_each_piece(const Operand& weight, int64_t first_row, Bytes bytes, const Action& action) {
    context_.activate();
    const int64_t row_bytes = weight.strides[2];
    const int64_t rows = std::ssize(bytes) / row_bytes;
    const int64_t most_rows = round_up(ceil_div(kPieceBytes, row_bytes), Device::kPieceRows);
    if (const int64_t needed = std::min(rows, most_rows) * row_bytes; needed > plain_bytes_) {
      plain_ = device_memory<std::byte>(needed);
      plain_bytes_ = needed;
    }
    for (int64_t done = 0; done < rows; done += most_rows) {
      const int64_t count = std::min(most_rows, rows - done);
      action(Piece{weight, first_row + done, count, plain_.get()}, bytes.subspan(done * row_bytes, count * row_bytes));
    }
  }

  Context context_;
  Owned<std::byte> plain_{nullptr, nullptr};
  int64_t plain_bytes_ = 0;
};

DeviceInfo describe(int ordinal) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, ordinal), "listing devices");
  return {.name = fmt::format("cuda:{}", ordinal),
          .description = properties.name,
          .is_gpu = true,
          .memory = static_cast<int64_t>(properties.totalGlobalMem),
          .features = {fmt::format("sm_{}{}", properties.major, properties.minor),
                       fmt::format("{} multiprocessors", properties.multiProcessorCount)},
          .problem = properties.major < kOldestArchitecture ? "it is older than sm_80 (Ampere)" : ""};
}

std::vector<DeviceInfo> list() {
  // Calling the driver also makes the module depend on it, so that without one it fails to load before cuBLAS starts.
  int version = 0;
  cuDriverGetVersion(&version);
  require(version / 1000 >= CUDART_VERSION / 1000,
          "the driver supports CUDA {}, but this build needs {}; update the driver", version / 1000,
          CUDART_VERSION / 1000);
  int count = 0;
  check(cudaGetDeviceCount(&count), "listing devices");
  require(count > 0, "there is no CUDA device");
  std::vector<DeviceInfo> devices(count);
  for (int ordinal = 0; ordinal < count; ++ordinal) devices[ordinal] = describe(ordinal);
  return devices;
}

std::shared_ptr<Backend> open(const DeviceInfo& device, const DeviceOptions& options) {
  return std::make_shared<Cuda>(device, options, std::stoi(device.name.substr(device.name.find(':') + 1)));
}

}  // namespace
}  // namespace nybble::cuda

extern "C" const nybble::Driver* nybble_driver() {
  static constexpr nybble::Driver kDriver{nybble::cuda::list, nybble::cuda::open};
  return &kDriver;
}
