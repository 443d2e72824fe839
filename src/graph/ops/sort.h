#pragma once

#include <bit>

#include "graph/operation.h"

namespace nybble {

/// An integer in the order of floats, with both zeros equal and every NaN equal and above infinity.
constexpr uint32_t sort_key(float value) {
  constexpr uint32_t kSign = 0x80000000;
  constexpr uint32_t kInfinity = 0x7f800000;
  const auto bits = std::bit_cast<uint32_t>(value);
  const uint32_t magnitude = bits & ~kSign;
  if (magnitude > kInfinity) return ~uint32_t{0};
  return bits == magnitude ? kSign + magnitude : kSign - magnitude;
}

/// `argsort` and `top_k`. `x` is contiguous F32, with rows of any length below 2^31. The result is I32 [..., count]:
/// the indices of each row's `count` elements of least rank, in order. No two ranks are equal, so there is one answer.
struct Sort {
  Tensor x;
  int64_t count = 0;
  bool descending = false;

  static constexpr uint64_t rank(float value, uint32_t index, bool is_descending) {
    return uint64_t{is_descending ? ~sort_key(value) : sort_key(value)} << 32 | index;
  }

  std::string name() const { return count == x.shape()[-1] ? "argsort" : "top_k"; }
  std::vector<Tensor> inputs() const { return {x}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// The rows of `x` as contiguous F32. Throws in the operation's name unless I32 can index them.
Tensor indexable_rows(std::string_view operation, const Tensor& x);

}  // namespace nybble
