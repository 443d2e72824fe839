#include "nybble/shape.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/fail.h"

namespace nybble {

// Leaves room to count any type's bytes in 63 bits.
constexpr int64_t kMaxElements = int64_t{1} << 56;

Shape::Shape(std::span<const int64_t> sizes) : rank_(static_cast<int>(sizes.size())) {
  require(sizes.size() <= kMaxRank, "a tensor has at most {} dimensions, not {}", kMaxRank, sizes.size());
  std::ranges::copy(sizes, sizes_.end() - rank_);
  int64_t room = kMaxElements;
  for (const int64_t size : sizes) {
    require(size >= 0, "the shape {} has a negative size", *this);
    require(size <= room, "the shape {} has too many elements", *this);
    room /= std::max<int64_t>(size, 1);
  }
}

Shape Shape::with(int axis, int64_t size) const {
  Axes sizes = sizes_;
  sizes.at(slot(axis)) = size;
  return Shape(std::span(sizes).last(std::max(rank_, -axis)));
}

std::string to_string(const Shape& shape) { return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", ")); }

}  // namespace nybble
