// What a device implements.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <span>

#include "graph/memory.h"
#include "graph/node.h"
#include "nybble/device.h"

namespace nybble {

/// One operation, fused or not, and what it writes. No result is empty.
struct Step {
  Operation operation;
  std::vector<Tensor> results;
};

/// How a device carries out one step. Addresses are not known until it is launched.
struct Kernel {
  using Launch = std::function<void(const Memory& memory, std::byte* scratch)>;

  Launch launch;
  int64_t scratch_bytes = 0;  ///< Memory of unknown contents that is the kernel's while it runs.
};

/// What memory is for.
enum class Use : uint8_t {
  kWeights,  ///< Written once, then streamed.
  kZeros,    ///< Starts as zeros, and much of it may never be touched.
  kArena,    ///< Starts as anything.
  kStaging,  ///< Host memory that the device can copy to and from without waiting.
};

/// What a multiplication's operands are, from the finest to the coarsest.
enum class Arithmetic : uint8_t { kF32, kHalf, kBlocks };

/// The speeds that no kernel can beat, measured with code that shares nothing with the kernels.
struct Limits {
  double bandwidth = 0;  ///< Bytes a second, read and written together.
  /// For each Arithmetic, multiplications and additions a second. Zero if it is not measured.
  std::array<double, 3> operations{};
};

/// Work takes effect in the order in which it is asked for, but only `wait` and the weight functions have to block.
/// The defaults suit a device that computes in host memory, on the layout of files, before it returns.
class Backend : public std::enable_shared_from_this<Backend> {
 public:
  Backend(DeviceInfo info, const DeviceOptions& options) : info_(std::move(info)), options_(options) {}
  virtual ~Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  const DeviceInfo& info() const { return info_; }

  /// Throws, with the numbers, if there is no room. The memory is aligned to Memory::kAlignment.
  Buffer allocate(int64_t bytes, Use use);
  int64_t allocated_bytes() const { return allocated_; }
  int64_t free_bytes() const;

  /// The kernel for a step, or nothing if the device declines it. Quick, and without effects: fusion tries many.
  virtual std::optional<Kernel> lower(const Step& step) = 0;
  /// Turns a function that launches a plan's kernels, always with the same addresses, into one that does so faster.
  virtual std::function<void()> replayable(std::function<void()> launch_all) { return launch_all; }
  /// Throws if any work has failed.
  virtual void wait() {}
  /// Takes up to a second.
  virtual Limits measure_limits();

  virtual void upload(std::byte* to, std::span<const std::byte> from);
  virtual void download(std::span<std::byte> to, const std::byte* from);

  /// The size of a weight in the device's own layout, or nothing if it stays in that of files.
  virtual std::optional<int64_t> packed_bytes(Type /*type*/, const Shape& /*shape*/) const { return std::nullopt; }
  /// Repacks whole rows into a packed weight. See Device::kPieceRows.
  virtual void pack(const Operand& /*weight*/, int64_t /*first_row*/, std::span<const std::byte> /*rows*/) {}
  /// The exact reverse, for the whole weight.
  virtual void unpack(const Operand& /*weight*/, std::span<std::byte> /*rows*/) {}

 protected:
  /// Null if there is no room.
  virtual std::byte* acquire(int64_t bytes, Use use);
  virtual void release(std::byte* memory, int64_t bytes, Use use) noexcept;
  virtual int64_t unused_memory() const;

 private:
  DeviceInfo info_;
  DeviceOptions options_;
  std::atomic<int64_t> allocated_ = 0;
};

/// Calls `lower(op)` if the step's operation is one of Ops, and declines it otherwise.
template <class... Ops, class Lower>
std::optional<Kernel> lower_one_of(const Step& step, const Lower& lower) {
  std::optional<Kernel> kernel;
  std::ignore = ((step.operation.as<Ops>() != nullptr && (kernel = lower(*step.operation.as<Ops>()), true)) || ...);
  return kernel;
}

}  // namespace nybble
