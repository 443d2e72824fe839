// The Vulkan device: it joins the kernels to the driver.
#include <algorithm>

#include "backend/driver.h"
#include "base/arithmetic.h"
#include "base/stopwatch.h"
#include "devices/vulkan/driver/gpu.h"
#include "devices/vulkan/kernels/formats.h"
#include "devices/vulkan/kernels/kernels.h"
#include "devices/vulkan/self_check.h"

namespace nybble::vulkan {
namespace {

// Weights pass through a buffer of about this size on their way to being packed.
constexpr int64_t kPieceBytes = 16 << 20;
// Shaders count the bytes of a strip in 32 bits.
constexpr int64_t kMostPackedWidth = 1 << 24;
// By the numbers of shaders/jobs.h.
constexpr std::array kFaultNames = {"",          "get_rows",      "set_rows",
                                    "attention", "expert_linear", "a recurrent layer's slots"};

Heap::Side side_of(Use use) { return use == Use::kStaging ? Heap::Side::kHost : Heap::Side::kDevice; }

class Vulkan final : public Backend {
 public:
  Vulkan(const DeviceInfo& info, const DeviceOptions& options, Adapter adapter)
      : Backend(info, options), gpu_(std::move(adapter), format_tables()) {}

  std::optional<Kernel> lower(const Step& step) override {
    Program trial(gpu_.capabilities());
    trial.begin_step(step, nullptr, {});
    if (!fits_shaders(step) || !add_step(trial, step)) return std::nullopt;
    const int64_t scratch_bytes = trial.scratch_bytes();
    return Kernel{[this, step, scratch_bytes](const Memory& memory, std::byte* scratch) {
                    program_->begin_step(step, &memory, {scratch, static_cast<size_t>(scratch_bytes)});
                    add_step(*program_, step);
                  },
                  scratch_bytes};
  }

  std::function<void()> replayable(std::function<void()> launch_all) override {
    return [this, launch_all = std::move(launch_all), recording = std::optional<Gpu::Recording>()]() mutable {
      if (!recording) {
        program_.emplace(gpu_.capabilities());
        launch_all();
        recording = gpu_.record(program_->dispatches());
      }
      gpu_.replay(*recording);
    };
  }

  void wait() override {
    const Fault fault = gpu_.finish();
    require(fault.operation == kNoFault, "{}: index {} is outside 0 to {}", kFaultNames.at(fault.operation),
            fault.index, int64_t{fault.size} - 1);
  }

  // The driver's own copy is the yardstick.
  Limits measure_limits() override {
    constexpr int kCopies = 4;
    const int64_t bytes = std::min<int64_t>(free_bytes() / 4, 256 << 20);
    const Buffer memory = allocate(2 * bytes, Use::kZeros);
    const double seconds = least_seconds(3, [&] {
      for (int i = 0; i < kCopies; ++i) gpu_.copy(memory.get() + bytes, memory.get(), bytes);
      wait();
    });
    return {static_cast<double>(2 * kCopies * bytes) / seconds};
  }

  void upload(std::byte* to, std::span<const std::byte> from) override { gpu_.upload(to, from); }
  void download(std::span<std::byte> to, const std::byte* from) override { gpu_.download(to, from); }

  std::optional<int64_t> packed_bytes(Type type, const Shape& shape) const override {
    if (!is_packable(type) || shape[-1] > kMostPackedWidth) return std::nullopt;
    return vulkan::packed_bytes(type, shape.padded());
  }

  void pack(const Operand& weight, int64_t first_row, std::span<const std::byte> rows) override {
    for_each_piece(weight, rows, [&](int64_t row, int64_t count, std::span<const std::byte> bytes) {
      upload(plain_, bytes);
      run_packing(Packing::kPack, weight, first_row + row, count);
    });
  }

  void unpack(const Operand& weight, std::span<std::byte> rows) override {
    for_each_piece(weight, rows, [&](int64_t row, int64_t count, std::span<std::byte> bytes) {
      run_packing(Packing::kUnpack, weight, row, count);
      download(bytes, plain_);
    });
  }

 private:
  std::byte* acquire(int64_t bytes, Use use) override {
    std::byte* memory = gpu_.acquire(bytes, side_of(use));
    if (memory != nullptr && use == Use::kZeros) gpu_.clear(memory, bytes);
    return memory;
  }

  void release(std::byte* memory, int64_t /*bytes*/, Use use) noexcept override { gpu_.release(memory, side_of(use)); }
  int64_t unused_memory() const override { return gpu_.unused_bytes(); }

  void run_packing(Packing way, const Operand& weight, int64_t first_row, int64_t count) {
    Program program(gpu_.capabilities());
    add_packing(program, way, weight, first_row, count, plain_);
    gpu_.replay(gpu_.record(program.dispatches()));
  }

  template <class Bytes, class Action>
  void for_each_piece(const Operand& weight, Bytes bytes, const Action& action) {
    const int64_t row_bytes = weight.strides[2];
    if (const int64_t needed = std::max(kPieceBytes, row_bytes); needed > plain_bytes_) {
      gpu_.release(plain_, Heap::Side::kDevice);
      plain_ = gpu_.acquire(needed, Heap::Side::kDevice);
      plain_bytes_ = plain_ != nullptr ? needed : 0;
      require(plain_ != nullptr, "{} is out of memory to repack weights in", info().name);
    }
    const int64_t rows = std::ssize(bytes) / row_bytes;
    const int64_t most_rows = plain_bytes_ / row_bytes;
    for (int64_t done = 0; done < rows; done += most_rows) {
      const int64_t count = std::min(most_rows, rows - done);
      action(done, count, bytes.subspan(done * row_bytes, count * row_bytes));
    }
  }

  Gpu gpu_;
  std::optional<Program> program_;  ///< What launching a kernel adds to.
  std::byte* plain_ = nullptr;
  int64_t plain_bytes_ = 0;
};

std::vector<DeviceInfo> list() {
  std::vector<DeviceInfo> devices;
  for (const Adapter& adapter : list_adapters()) {
    DeviceInfo& device = devices.emplace_back(adapter.info);
    if (device.problem.empty()) device.problem = remembered_problem(adapter).value_or("");
  }
  return devices;
}

/// Throws unless the adapter passes its self-check, or did so before.
void require_sound(const Adapter& adapter) {
  thread_local bool is_checking = false;  // The check opens the device too.
  if (is_checking || remembered_problem(adapter)) return;
  is_checking = true;
  const std::unique_ptr<bool, void (*)(bool*)> reset(&is_checking, [](bool* flag) { *flag = false; });
  const std::string problem = run_self_check(adapter);
  require(problem.empty(), "{}", problem);
}

std::shared_ptr<Backend> open(const DeviceInfo& device, const DeviceOptions& options) {
  Adapter adapter = list_adapters().at(std::stoi(device.name.substr(device.name.find(':') + 1)));
  require_sound(adapter);
  return std::make_shared<Vulkan>(device, options, std::move(adapter));
}

}  // namespace
}  // namespace nybble::vulkan

extern "C" const nybble::Driver* nybble_driver() {
  static constexpr nybble::Driver kDriver{nybble::vulkan::list, nybble::vulkan::open};
  return &kDriver;
}
