// The kernels behind Map and SetRows. All of them take any strides, and sources with the sizes of their destination.
#pragma once

#include "backend/axes.h"
#include "devices/cuda/context.h"
#include "graph/ops/scalar.h"

namespace nybble::cuda {

struct Destination {
  Operand rows;     ///< Its sizes are those of what is written.
  Operand indices;  ///< If given, they choose each row's place on axis 2, of `places`.
  int64_t places = 0;
  Fault* fault = nullptr;
};

struct BoundLink {
  Scalar scalar;
  Operand other;
  bool other_first = false;
};

/// Between F32, F16, BF16 and I32, through a chain of functions in F32.
void map_numbers(const Context& context, const Operand& from, std::span<const BoundLink> links, const Destination& to);
/// Between equal types.
void copy_bits(const Context& context, Operand from, Operand to);
/// Between any two plain types, through float64.
void convert_plain(const Context& context, const Operand& from, const Destination& to);
/// From F32 to one of `formats::Rounded`.
void round_to_blocks(const Context& context, const Operand& from, const Destination& to);

}  // namespace nybble::cuda
