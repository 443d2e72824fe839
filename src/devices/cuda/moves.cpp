// Chooses the kernels for Map and SetRows.
#include "devices/cuda/moves.h"

#include "devices/cuda/get_rows.h"
#include "devices/cuda/lower.h"
#include "formats/rounding.h"
#include "graph/ops/map.h"
#include "graph/ops/rows.h"

namespace nybble::cuda {
namespace {

bool is_number(Type type) { return is_float(type) || type == Type::I32; }

bool can_write(Type type) {
  return !is_quantized(type) || formats::with_format<formats::Rounded>(type, [](auto /*format*/) {});
}

/// Whether a conversion has no kernel of its own, and goes through F32 scratch.
bool takes_two_passes(Type from, Type to) {
  return is_quantized(from) ? !is_number(to) : is_quantized(to) && from != Type::F32;
}

void convert(const Context& context, const Operand& from, const Destination& to) {
  if (is_quantized(from.type)) return decode_rows(context, from, to.rows);
  if (is_quantized(to.rows.type)) return round_to_blocks(context, from, to);
  if (is_number(from.type) && is_number(to.rows.type)) return map_numbers(context, from, {}, to);
  convert_plain(context, from, to);
}

Lowered lower_copy(Context& context, const Tensor& source, const Tensor& result) {
  const bool converts = source.type() != result.type();
  if (converts && !can_write(result.type())) return std::nullopt;
  const bool is_staged = converts && takes_two_passes(source.type(), result.type());
  const auto launch = [=, &context](const Memory& memory, std::byte* scratch) {
    const Operand to = memory[result];
    const Operand from = stretched(memory[source], to.sizes);
    if (!converts) return copy_bits(context, from, to);
    if (!is_staged) return convert(context, from, {to});
    const Operand floats{scratch, to.sizes, contiguous_strides(Type::F32, result.shape())};
    convert(context, from, {floats});
    convert(context, floats, {to});
  };
  return Kernel{launch, is_staged ? byte_size(Type::F32, result.shape().elements()) : 0};
}

}  // namespace

Lowered lower(Context& context, const Map& op, const Tensor& result) {
  if (op.links.empty()) return lower_copy(context, op.source, result);
  if (!is_number(op.source.type()) || !is_number(result.type())) return std::nullopt;
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const Operand to = memory[result];
    std::vector<BoundLink> links;
    links.reserve(op.links.size());
    for (const auto& [scalar, other, other_first] : op.links)
      links.push_back({scalar, stretched(memory[other], to.sizes), other_first});
    map_numbers(context, stretched(memory[op.source], to.sizes), links, {to});
  }};
}

Lowered lower(Context& context, const SetRows& op, const Tensor& result) {
  if (!can_write(result.type())) return std::nullopt;
  return Kernel{[&context, op, result](const Memory& memory, std::byte* /*scratch*/) {
    const Operand from = memory[op.rows];
    Destination to{memory[result], memory[op.indices], result.shape()[-2], context.fault()};
    to.rows.sizes = from.sizes;
    convert(context, from, to);
  }};
}

}  // namespace nybble::cuda
