#pragma once

#include "graph/operation.h"

namespace nybble {

/// One number from each row. The tensors are contiguous and not empty. There may be one row of any length, or very many
/// short ones.
struct Reduce {
  enum class Kind : uint8_t {
    kSum,      ///< F32 to F32: the sum, times `factor`.
    kLength,   ///< F32 to F32: the root of the sum of squares, or `least` if that is more.
    kArgmax,   ///< F32 to I32: the first index with the greatest `sort_key`. Rows are shorter than 2^31.
    kMatches,  ///< I32 to I64: in how many places `x` and `other` are equal.
  };

  Kind kind = Kind::kSum;
  Tensor x;
  Tensor other;
  float factor = 1;
  float least = 0;

  std::string name() const;
  std::vector<Tensor> inputs() const { return {x, other}; }
  void define(const Memory& memory, const Operand& result) const;
};

/// The running sums of each row of contiguous F32 `x`. There may be one row of any length.
struct Scan {
  Tensor x;

  static std::string name() { return "cumsum"; }
  std::vector<Tensor> inputs() const { return {x}; }
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
