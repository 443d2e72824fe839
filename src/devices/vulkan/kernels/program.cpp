#include "devices/vulkan/kernels/program.h"

#include <algorithm>
#include <utility>

#include "base/arithmetic.h"
#include "devices/vulkan/kernels/formats.h"

namespace nybble::vulkan {
namespace {

// About how many multiplications a GPU without matrices does while it moves a byte.
constexpr int64_t kMultiplicationsAByte = 16;
// The ids of the constants that several shaders have.
constexpr size_t kStagesConstant = 11;
constexpr size_t kSoftwareConstant = 13;
constexpr size_t kSubgroupSizeConstant = 14;
constexpr size_t kMatrixSideConstant = 15;

void set_constant(Variant& variant, size_t id, uint32_t value) {
  variant.constants.resize(std::max(variant.constants.size(), id + 1));
  variant.constants[id] = value;
}

}  // namespace

void Program::begin_step(const Step& step, const Memory* memory, std::span<std::byte> scratch) {
  memory_ = memory;
  scratch_ = memory != nullptr ? scratch.data() : reinterpret_cast<std::byte*>(Memory::kAlignment);
  scratch_used_ = 0;
  if (memory == nullptr) return;
  label_ = step.operation.name();
  bytes_moved_ = 0;
  ranges_.clear();
  if (!scratch.empty()) ranges_.push_back({scratch.data(), scratch.data() + scratch.size(), true});
  const auto use = [&](const Tensor& tensor, bool is_written) {
    bytes_moved_ += tensor.node().bytes();
    const std::byte* start = operand(tensor).data;
    if (tensor.node().kind != Node::Kind::kWeight)
      ranges_.push_back({start, start + tensor.node().extent(), is_written});
  };
  for (const Tensor& input : step.operation.inputs()) use(input, false);
  for (const Tensor& result : step.results) use(result, true);
  const auto conflict = [](const Range& a, const Range& b) {
    return (a.is_written || b.is_written) && a.begin < b.end && b.begin < a.end;
  };
  must_wait_ = std::ranges::find_first_of(ranges_, in_use_, conflict) != ranges_.end();
  in_use_.insert(in_use_.end(), ranges_.begin(), ranges_.end());
}

void Program::add_bytes(Variant variant, std::span<const std::byte> job, int64_t groups, int64_t multiplications) {
  set_constant(variant, kSoftwareConstant, device.is_software);
  if (must_wait_) in_use_ = ranges_;
  dispatches_.push_back({.variant = std::move(variant),
                         .job = {job.begin(), job.end()},
                         .groups = groups,
                         .waits = std::exchange(must_wait_, false),
                         .work = std::exchange(bytes_moved_, 0) + multiplications / kMultiplicationsAByte,
                         .label = label_});
}

Operand Program::operand(const Tensor& tensor) const {
  if (!tensor) return {};
  if (memory_ != nullptr) return (*memory_)[tensor];
  const Node& node = tensor.node();
  return {reinterpret_cast<std::byte*>(Memory::kAlignment + node.offset), node.shape.padded(), node.strides, node.type,
          node.layout};
}

View Program::view(const Tensor& tensor) const { return view_of(operand(tensor)); }

Rows Program::rows(const Tensor& tensor) const { return {at(tensor), view(tensor).strides}; }

Address Program::scratch(int64_t bytes) {
  const int64_t offset = std::exchange(scratch_used_, scratch_used_ + round_up(bytes, Memory::kAlignment));
  return reinterpret_cast<Address>(scratch_) + offset;
}

uint32_t Program::counters(uint32_t count) {
  must_wait_ |= counters_in_use_ + count > kCounters;
  counters_in_use_ = (must_wait_ ? 0 : counters_in_use_) + count;
  return format_tables().size() - counters_in_use_ * sizeof(uint32_t);
}

View view_of(const Operand& operand) {
  return {reinterpret_cast<Address>(operand.data), narrowed(operand.broadcast().strides), u32(operand.type),
          u32(info(operand.type).block_bytes)};
}

uvec4 narrowed(const Axes& axes) { return {u32(axes[0]), u32(axes[1]), u32(axes[2]), u32(axes[3])}; }

bool fits_shaders(const Step& step) {
  // The margin is for the threads that fill up a last workgroup.
  constexpr int64_t kMost = (int64_t{1} << 32) - (1 << 16);
  const auto fits = [](const Tensor& tensor) {
    const Node& node = tensor.node();
    return node.layout == Layout::kPacked || std::max(node.extent(), node.shape.elements()) < kMost;
  };
  return std::ranges::all_of(step.operation.inputs(), fits) && std::ranges::all_of(step.results, fits);
}

Variant with_stages(const Capabilities& device, uint32_t stages, Variant variant) {
  set_constant(variant, kStagesConstant, device.is_software ? 0 : stages);
  return variant;
}

Variant on_matrices(const Capabilities& device, Variant variant) {
  set_constant(variant, kSubgroupSizeConstant, device.subgroup_size);
  set_constant(variant, kMatrixSideConstant, device.matrix_size);
  variant.subgroup_size = device.subgroup_size;
  return variant;
}

Variant decoding(Type type, Variant variant) {
  const std::span constants = decoder_constants(type);
  variant.constants.resize(kFirstDecoderConstant);
  variant.constants.insert(variant.constants.end(), constants.begin(), constants.end());
  return variant;
}

}  // namespace nybble::vulkan
