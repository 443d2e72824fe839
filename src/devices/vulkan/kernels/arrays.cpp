// The operations in which a thread takes an element.
#include <algorithm>
#include <cmath>

#include "backend/axes.h"
#include "base/arithmetic.h"
#include "devices/vulkan/kernels/formats.h"
#include "devices/vulkan/kernels/kernels.h"
#include "formats/rounding.h"
#include "graph/float64.h"
#include "graph/ops/generate.h"
#include "graph/ops/interpolate.h"
#include "graph/ops/map.h"
#include "graph/ops/rearrange.h"
#include "graph/ops/rope.h"
#include "graph/ops/rows.h"
#include "graph/ops/stencil.h"

namespace nybble::vulkan {
namespace {

struct Way {
  uint32_t name;
  int64_t piece;  ///< The elements that a thread takes.
};

std::optional<Way> way_between(const Operand& from, Type to) {
  if (from.layout == Layout::kPacked) return Way{kFromPacked, kUnitWeights};
  if (from.type == to) return Way{kSameBits, info(to).block_size};
  if (is_quantized(from.type)) return is_float(to) ? std::optional(Way{kFromBlocks, 4}) : std::nullopt;
  if (!is_quantized(to)) return Way{is_float(from.type) && is_float(to) ? kThroughFloat : kThroughDouble, 1};
  const bool is_rounded = formats::with_format<formats::Rounded>(to, [](auto /*format*/) {});
  return is_rounded && is_float(from.type) ? std::optional(Way{kToBlocks, info(to).block_size}) : std::nullopt;
}

/// `operation` says whose rows the indices choose, if there are any.
bool add_move(Program& program, const Operand& to, const Operand& from, const Tensor& indices = {},
              uint32_t operation = kNoFault) {
  const std::optional<Way> way = way_between(from, to.type);
  if (!way) return false;
  const Operand& table = operation == kGetRowsFault ? from : to;
  Axes sizes = operation == kGetRowsFault ? to.sizes : from.sizes;
  sizes[3] = ceil_div(sizes[3], way->piece);
  MoveJob job{.to = view_of(to),
              .from = view_of(from),
              .indices = program.view(indices),
              .sizes = narrowed(sizes),
              .index_sizes = narrowed(program.operand(indices).sizes),
              .table_sizes = narrowed(table.sizes),
              .operation = operation};
  Variant variant{"move", {Program::kThreads, way->name}};
  if (way->name == kFromPacked) {
    job.weight = packed_matrices(from.type, from.sizes, job.from.at);
    variant = decoding(from.type, std::move(variant));
  }
  program.add(std::move(variant), job, ceil_div(sizes[0] * sizes[1] * sizes[2] * sizes[3], Program::kThreads));
  return true;
}

bool add(Program& program, const GetRows& op, const Tensor& result) {
  return add_move(program, program.operand(result), program.operand(op.table), op.indices, kGetRowsFault);
}

bool add(Program& program, const SetRows& op, const Tensor& table) {
  return add_move(program, program.operand(table), program.operand(op.rows), op.indices, kSetRowsFault);
}

bool add(Program& program, const Map& op, const Tensor& result) {
  std::vector operands = {program.operand(result)};
  for (const Tensor& input : op.inputs()) {
    if (input) operands.push_back(stretched(program.operand(input), operands[0].sizes));
  }
  std::vector<Operand*> all(operands.size());
  std::ranges::transform(operands, all.begin(), [](Operand& operand) { return &operand; });
  simplify_axes(all);
  if (op.links.empty()) return add_move(program, operands[0], operands[1]);

  const auto is_number = [](const Operand& operand) { return is_float(operand.type) || operand.type == Type::I32; };
  if (op.links.size() > kMostLinks || operands.size() > 2 + kMostOthers || !is_float(result.type()) ||
      !std::ranges::all_of(operands, is_number))
    return false;
  MapJob job{.result = view_of(operands[0]), .source = view_of(operands[1]), .sizes = narrowed(operands[0].sizes)};
  std::transform(operands.begin() + 2, operands.end(), job.others, view_of);
  for (const Map::Link& link : op.links) {
    job.constants[job.link_count] = link.scalar.constants;
    job.links[job.link_count++] =
        u32(link.scalar.function) | (link.other ? kTakesOther : 0) | (link.other_first ? kOtherIsFirst : 0);
  }
  program.add_for_each("map", job, result.shape().elements());
  return true;
}

bool add(Program& program, const Generate& op, const Tensor& result) {
  const int64_t count = result.shape().elements();
  GenerateJob job{.result = program.view(result), .count = u32(count)};
  float64::write_row({.data = reinterpret_cast<std::byte*>(&job.bits), .type = result.type()}, {},
                     std::array{op.start});
  if (op.step != 0 && count > 1) {
    // Fixed point stands in for doubles, and keeps more bits than they do.
    job.exponent = std::ilogb(std::max(std::abs(op.start), std::abs(op.at(count - 1)))) - 60;
    job.start = std::llround(std::ldexp(op.start, -job.exponent));
    job.step = std::llround(std::ldexp(op.step, -job.exponent));
  }
  program.add_for_each("generate", job, count);
  return true;
}

/// Nothing if an index along it could pass 31 bits.
std::optional<Window> window_of(const Slide& slide, int64_t divisor = 1) {
  const int64_t reach = (slide.at(slide.places - 1, slide.taps - 1) + slide.padding) / divisor;
  const int64_t most = std::max({slide.size, slide.places, slide.taps, slide.stride, slide.dilation, reach});
  if (most + std::abs(slide.padding) > std::numeric_limits<int32_t>::max()) return std::nullopt;
  const auto narrow = [](int64_t number) { return static_cast<int>(number); };
  return Window{narrow(slide.size),   narrow(slide.places),   narrow(slide.taps),
                narrow(slide.stride), narrow(slide.dilation), narrow(slide.padding)};
}

bool add(Program& program, const Rearrange& op, const Tensor& result) {
  RearrangeJob job{.source = program.view(op.source),
                   .result = program.at(result),
                   .lowest = op.map.lowest,
                   .highest = op.map.highest,
                   .divisors = narrowed(op.map.divisors),
                   .edge = u32(op.map.edge),
                   .fill = op.fill,
                   .columns = u32(op.map.columns()),
                   .count = u32(result.shape().elements())};
  for (int axis = 0; axis < kMaxRank; ++axis) {
    const std::optional<Window> window = window_of(op.map.slides[axis], op.map.divisors[axis]);
    if (!window) return false;
    job.slides[axis] = *window;
  }
  program.add_for_each("rearrange", job, job.count);
  return true;
}

template <class Op>
bool add_stencil(Program& program, const Op& op, const Tensor& result, StencilJob job) {
  const std::optional<Window> down = window_of(op.down);
  const std::optional<Window> across = window_of(op.across);
  if (!down || !across) return false;
  job.down = *down;
  job.across = *across;
  job.result = program.at(result);
  job.sizes = narrowed(result.shape().padded());
  program.add_for_each("stencil", job, result.shape().elements(), {std::is_same_v<Op, Fold>});
  return true;
}

bool add(Program& program, const Stencil& op, const Tensor& result) {
  return add_stencil(program, op, result,
                     {.x = program.view(op.x), .weights = program.at(op.weights), .kind = u32(op.kind)});
}

bool add(Program& program, const Fold& op, const Tensor& result) {
  return add_stencil(program, op, result, {.x = program.view(op.columns), .kind = u32(Stencil::Kind::kWeighted)});
}

bool add(Program& program, const Interpolate& op, const Tensor& result) {
  const auto resampled = [](const Resampling& axis) {
    return Resampled{static_cast<int>(axis.size), static_cast<int>(axis.new_size), static_cast<int>(axis.taps() / 2),
                     axis.align_corners};
  };
  const InterpolateJob job{program.at(op.x),     program.at(result),  resampled(op.down),
                           resampled(op.across), u32(op.down.filter), u32(result.shape().elements())};
  program.add_for_each("interpolate", job, job.count);
  return true;
}

bool add(Program& program, const Rope& op, const Tensor& result) {
  const RopeJob job{.x = program.view(op.x),
                    .cosines = program.at(op.rotation.cos),
                    .sines = program.at(op.rotation.sin),
                    .result = program.at(result),
                    .sizes = narrowed(result.shape().padded()),
                    .pairs = u32(op.pairs()),
                    .by_halves = op.pairing == Pairing::kHalves};
  program.add_for_each("rope", job, result.shape().elements());
  return true;
}

}  // namespace

bool add_array_step(Program& program, const Step& step) {
  return add_one_of<Map, GetRows, SetRows, Rope, Generate, Rearrange, Stencil, Fold, Interpolate>(
      step, [&](const auto& op) { return add(program, op, step.results[0]); });
}

void add_packing(Program& program, Packing way, const Operand& weight, int64_t first_row, int64_t count,
                 std::byte* plain) {
  constexpr uint32_t kThreads = 32;
  const PackJob job{packed_matrices(weight.type, weight.sizes, reinterpret_cast<Address>(weight.data)),
                    reinterpret_cast<Address>(plain), u32(first_row), u32(count), u32(weight.sizes[3])};
  program.add({"pack", {kThreads, way == Packing::kUnpack}}, job, count);
}

}  // namespace nybble::vulkan
