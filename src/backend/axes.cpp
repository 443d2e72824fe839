#include "backend/axes.h"

#include <algorithm>
#include <tuple>
#include <utility>

namespace nybble {

void simplify_axes(std::span<Operand* const> operands) {
  constexpr int kLast = kMaxRank - 1;
  const Operand lead = *operands[0];
  const bool has_blocks = std::ranges::any_of(operands, is_quantized, &Operand::type);
  // The innermost comes first, and those of size one last.
  std::array axes = {3, 2, 1, 0};
  std::ranges::sort(axes, {}, [&](int axis) {
    return std::tuple(lead.sizes[axis] == 1, has_blocks && axis == kLast ? -1 : lead.strides[axis], -axis);
  });
  const auto count = std::ranges::count_if(lead.sizes, [](int64_t size) { return size != 1; });

  std::array<bool, kMaxRank> joins{};
  for (int i = 1; i < count; ++i) {
    const int inner = axes[i - 1];
    joins[i] = std::ranges::all_of(operands, [&](const Operand* operand) {
      const int64_t steps = lead.sizes[inner] / (inner == kLast ? info(operand->type).block_size : 1);
      return operand->strides[axes[i]] == operand->strides[inner] * steps;
    });
  }
  for (Operand* operand : operands) {
    const Axes strides = std::exchange(operand->strides, {});
    operand->sizes = {1, 1, 1, 1};
    int slot = kMaxRank;
    for (int i = 0; i < count; ++i) {
      if (!joins[i]) operand->strides[--slot] = strides[axes[i]];
      operand->sizes[slot] *= lead.sizes[axes[i]];
    }
  }
}

}  // namespace nybble
