#pragma once

#include <span>

#include "backend/backend.h"
#include "devices/vulkan/dispatch.h"
#include "devices/vulkan/shaders/jobs.h"

namespace nybble::vulkan {

/// The dispatches of some steps, in order. A step waits for earlier ones only if their memory conflicts with its own,
/// so that independent steps overlap.
class Program {
 public:
  /// The size of a workgroup whose threads take an element each.
  static constexpr uint32_t kThreads = 256;

  explicit Program(const Capabilities& capabilities) : device(capabilities) {}

  /// Without memory, addresses are made up: that is enough to learn whether a step is accepted, and its scratch.
  void begin_step(const Step& step, const Memory* memory, std::span<std::byte> scratch);
  /// The step's next dispatch waits for those before it.
  void then() { must_wait_ = true; }

  template <class Job>
  void add(Variant variant, const Job& job, int64_t groups, int64_t multiplications = 0) {
    static_assert(sizeof(Common) + sizeof job <= kMostArgumentBytes);
    add_bytes(std::move(variant), std::as_bytes(std::span(&job, 1)), groups, multiplications);
  }
  /// With a thread for each of `count` things. The constants are those after the number of threads.
  template <class Job>
  void add_for_each(std::string_view shader, const Job& job, int64_t count, std::vector<uint32_t> constants = {}) {
    constants.insert(constants.begin(), kThreads);
    add({shader, std::move(constants)}, job, (count + kThreads - 1) / kThreads);
  }

  Operand operand(const Tensor& tensor) const;
  Address at(const Tensor& tensor) const { return reinterpret_cast<Address>(operand(tensor).data); }
  View view(const Tensor& tensor) const;
  Rows rows(const Tensor& tensor) const;
  /// More of the step's scratch.
  Address scratch(int64_t bytes);
  /// The offset from Common::formats of so many counters, up to kCounters, for the next dispatch alone.
  uint32_t counters(uint32_t count);
  int64_t scratch_bytes() const { return scratch_used_; }

  const std::vector<Dispatch>& dispatches() const { return dispatches_; }

  const Capabilities& device;

 private:
  struct Range {
    const std::byte* begin;
    const std::byte* end;
    bool is_written;
  };

  void add_bytes(Variant variant, std::span<const std::byte> job, int64_t groups, int64_t multiplications);

  std::vector<Dispatch> dispatches_;
  std::vector<Range> in_use_;  ///< Since the last wait.
  uint32_t counters_in_use_ = 0;
  bool must_wait_ = false;
  // Of the present step.
  std::vector<Range> ranges_;
  const Memory* memory_ = nullptr;
  std::byte* scratch_ = nullptr;
  int64_t scratch_used_ = 0;
  int64_t bytes_moved_ = 0;
  std::string label_;
};

View view_of(const Operand& operand);
uvec4 narrowed(const Axes& axes);

/// A number of a job. The step's tensors are small enough for it to fit: see `fits_shaders`.
template <class Number>
constexpr uint32_t u32(Number number) {
  return static_cast<uint32_t>(number);
}

/// Whether shaders can count all of the step's elements and bytes in 32 bits. Packed weights may be larger.
bool fits_shaders(const Step& step);

/// Adds the constants of shaders/matrices.glsl, and asks for the subgroups that they count on.
Variant on_matrices(const Capabilities& device, Variant variant);
/// Adds the constant of shaders/stages.glsl.
Variant with_stages(const Capabilities& device, uint32_t stages, Variant variant);
/// Adds the constants by which shaders/packed.glsl decodes a format.
Variant decoding(Type type, Variant variant);

}  // namespace nybble::vulkan
