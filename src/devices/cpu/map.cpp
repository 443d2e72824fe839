// Element-wise chains. A piece of a row goes through the whole chain, a link at a time, while it is in the first cache.
#include "graph/ops/map.h"

#include "devices/cpu/lower.h"

namespace nybble::cpu {
namespace {

// Whole blocks of every format, and long enough to hide the cost of choosing each link's function.
constexpr int64_t kPiece = 1024;
// A transposed operand is walked in squares, so that each of its cache lines is fetched once.
constexpr int64_t kSquare = 64;

/// The result, the source, and each link's other argument, with as few and as long rows as they all allow.
class Operands {
 public:
  Operands(const Map& map, const Memory& memory, const Tensor& result)
      : count_(2 + map.links.size()), all_{memory[result], memory[map.source].broadcast()}, sizes_(all_[0].sizes) {
    for (size_t i = 0; i < map.links.size(); ++i) all_[2 + i] = memory[map.links[i].other].broadcast();
    for (int outer = 2, inner = 3; outer >= 0; --outer) {
      if (sizes_[outer] == 1) continue;
      if (sizes_[inner] > 1 && continues(outer, inner)) {
        sizes_[inner] *= std::exchange(sizes_[outer], 1);
      } else {
        swap_axes(outer, sizes_[inner] == 1 ? inner : --inner);
      }
    }
    const bool has_blocks = is_quantized(all_[0].type) || is_quantized(all_[1].type);
    if (!has_blocks && sizes_[3] < 8 && sizes_[2] > sizes_[3]) swap_axes(2, 3);
  }

  const Axes& sizes() const { return sizes_; }
  const Operand& result() const { return all_[0]; }
  const Operand& source() const { return all_[1]; }
  const Operand& other(size_t link) const { return all_[2 + link]; }

  bool has_transposed() const {
    return sizes_[2] > 1 && std::any_of(all_.begin(), all_.begin() + count_, [](const Operand& operand) {
             return operand.strides[2] != 0 && operand.strides[2] < operand.strides[3];
           });
  }

 private:
  /// Whether a step along `outer` is a step past the end of `inner`, in every operand.
  bool continues(int outer, int inner) const {
    return std::all_of(all_.begin(), all_.begin() + count_, [&](const Operand& operand) {
      const int64_t steps = inner == 3 ? sizes_[3] / info(operand.type).block_size : sizes_[inner];
      return operand.strides[outer] == operand.strides[inner] * steps;
    });
  }

  void swap_axes(int a, int b) {
    std::swap(sizes_[a], sizes_[b]);
    for (Operand& operand : all_) std::swap(operand.strides[a], operand.strides[b]);
  }

  size_t count_;
  std::array<Operand, 2 + Map::kMaxLinks> all_;
  Axes sizes_;
};

void map_piece(const Machine& machine, const Map& map, const Operands& operands, const RowIndex& at, Range columns) {
  const Operand& source = operands.source();
  const Operand& result = operands.result();
  std::byte* result_row = row_at(result, at);
  if (map.links.empty() && source.type == result.type)
    return copy_columns(source, row_at(source, at), result, result_row, columns);

  alignas(64) float buffer[kPiece];
  alignas(64) float other_buffer[kPiece];
  float* last = Machine::place(result, result_row, columns, buffer);
  const float* values = machine.read(source, row_at(source, at), columns, map.links.empty() ? last : buffer);
  for (size_t i = 0; i < map.links.size(); ++i) {
    const Map::Link& link = map.links[i];
    const Operand& other = operands.other(i);
    const float* others = other ? machine.read(other, row_at(other, at), columns, other_buffer) : nullptr;
    float* next = i + 1 == map.links.size() ? last : buffer;
    if (link.other_first) std::swap(values, others);
    machine.functions.apply(link.scalar, values, others, next, columns.size());
    values = next;
  }
  machine.write(result, result_row, columns, values);
}

void run(Machine& machine, const Map& map, const Operands& operands) {
  const Axes& sizes = operands.sizes();
  const int64_t width = std::min(sizes[3], operands.has_transposed() ? kSquare : kPiece);
  const int64_t height = std::min(sizes[2], operands.has_transposed() ? kSquare : kPiece / width);
  const int64_t across = ceil_div(sizes[3], width);
  const Axes bands{sizes[0], sizes[1], ceil_div(sizes[2], height)};
  machine.for_ranges(bands[0] * bands[1] * bands[2] * across, width * height, [&](Range tiles, int /*thread*/) {
    for (int64_t tile = tiles.first; tile < tiles.end; ++tile) {
      const auto [i0, i1, band] = row_index(bands, tile / across);
      const Range rows = piece(band, height, sizes[2]);
      const Range columns = piece(tile % across, width, sizes[3]);
      for (int64_t row = rows.first; row < rows.end; ++row) map_piece(machine, map, operands, {i0, i1, row}, columns);
    }
  });
}

/// Whether floats would lose some of what a conversion between two types keeps.
bool needs_doubles(Type from, Type to) {
  const auto is_wide = [](Type type) { return is_integer(type) || type == Type::F64; };
  return from != to && is_wide(from) && is_wide(to);
}

}  // namespace

template <>
Kernel lower(Machine& machine, const Map& op, const Step& step) {
  const Tensor result = step.results[0];
  if (op.links.empty() && needs_doubles(op.source.type(), result.type()))
    return {[op, result](const Memory& memory, std::byte* /*scratch*/) { op.define(memory, memory[result]); }};
  return {[&machine, op, result](const Memory& memory, std::byte* /*scratch*/) {
    run(machine, op, Operands(op, memory, result));
  }};
}

}  // namespace nybble::cpu
