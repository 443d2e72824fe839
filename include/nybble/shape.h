#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

namespace nybble {

inline constexpr int kMaxRank = 4;

/// One number for each of four axes. A tensor of lower rank uses the last ones.
using Axes = std::array<int64_t, kMaxRank>;

/// Up to four dimensions, listed as NumPy lists them: the last is the contiguous one.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  /// Throws on more than four sizes, on a negative one, and on more than 2^56 elements.
  explicit Shape(std::span<const int64_t> sizes);

  int rank() const { return rank_; }
  /// A negative axis counts from the end; those before the first have size 1.
  int64_t operator[](int axis) const { return sizes_.at(slot(axis)); }
  int64_t elements() const { return rows() * sizes_[3]; }
  /// The product of all sizes but the last.
  int64_t rows() const { return sizes_[0] * sizes_[1] * sizes_[2]; }
  /// The sizes, with leading ones up to rank four.
  const Axes& padded() const { return sizes_; }
  /// Where `axis` stands in `padded()`.
  int slot(int axis) const { return kMaxRank + (axis < 0 ? axis : axis - rank_); }
  /// A copy with one size changed.
  Shape with(int axis, int64_t size) const;

  const int64_t* begin() const { return end() - rank_; }
  const int64_t* end() const { return sizes_.data() + kMaxRank; }
  bool operator==(const Shape&) const = default;

 private:
  Axes sizes_{1, 1, 1, 1};
  int rank_ = 0;
};

/// "[2, 3]".
std::string to_string(const Shape& shape);

}  // namespace nybble
