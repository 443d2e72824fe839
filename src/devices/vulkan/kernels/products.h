// The product kernels, which projections and experts are made of.
#pragma once

#include "base/arithmetic.h"
#include "devices/vulkan/kernels/kernels.h"
#include "graph/ops/norm.h"
#include "graph/ops/scalar.h"

namespace nybble::vulkan {

/// One product on packed weights, with what comes before and after it.
struct PackedProduct {
  Prologue prologue;
  Packed weight;
  Address multiplier = 0;
  Epilogue epilogue{};
  uint32_t activation = kNoActivation;
  Routing routing = {.pairs_a_row = 1};
  int64_t tokens = 0;  ///< Or pairs, for experts.

  Type type() const { return static_cast<Type>(weight.type); }
  bool is_routed() const { return routing.ids != 0; }
  int64_t lanes() const { return int64_t{weight.rows} * (multiplier != 0 ? 2 : 1); }
  int64_t multiplications() const { return tokens * lanes() * prologue.width; }
  /// How many workgroups cover the rows, if each takes so many of both matrices together.
  int64_t blocks(int64_t rows) const { return ceil_div(lanes(), rows); }
};

inline bool is_packed(const Tensor& weight) { return weight.node().layout == Layout::kPacked; }
/// Whether one kernel can take both weights of a gate.
inline bool are_alike(const Tensor& a, const Tensor& b) { return is_packed(a) && is_packed(b) && a.type() == b.type(); }
Packed packed(const Program& program, const Tensor& weight);

/// Whether a norm only scales its rows, which is all that the kernels here do.
inline bool only_scales(const std::optional<Norm>& norm) { return !norm || (!norm->centered && !norm->bias); }
Prologue prologue_of(const Program& program, Address x, int64_t width, const std::optional<Norm>& norm = {});

uint32_t activation_of(const std::optional<Scalar>& scalar);

/// `all_lanes` are those of all the products that run side by side, which share the device among them.
void add_few_tokens(Program& program, const PackedProduct& product, int64_t all_lanes);

/// Converts so many rows of input for `add_many_tokens`, which must wait for it.
HalvesJob add_halves(Program& program, const Prologue& prologue, int64_t rows);
/// A product that is in parts, with its activation. `add_finish` must wait for it. Experts never are.
using Unfinished = std::optional<std::pair<ManyTokensJob, uint32_t>>;
/// `groups` are those of a RouteJob, for experts.
Unfinished add_many_tokens(Program& program, const PackedProduct& product, const HalvesJob& input, Address groups = 0);
void add_finish(Program& program, const Unfinished::value_type& product);

/// For weights in the layout of files. `ids` are those of an ExpertProduct, or none.
void add_plain_product(Program& program, const Tensor& x, const Tensor& weight, const Tensor& ids,
                       const Tensor& result);

}  // namespace nybble::vulkan
