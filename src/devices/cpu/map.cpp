// Element-wise chains. A piece of a row goes through the whole chain, a link at a time, while it is in the first cache.
#include "graph/ops/map.h"

#include "backend/axes.h"
#include "devices/cpu/lower.h"
#include "devices/cpu/streams.h"

namespace nybble::cpu {
namespace {

// Whole blocks of every format, and long enough to hide the cost of choosing each link's function.
constexpr int64_t kPiece = 1024;
// A transposed input is turned in tiles this many elements wide, and this many bytes tall. Memory needs runs this long
// on both sides, and the second cache holds the tile.
constexpr int64_t kTurnedWidth = 512;
constexpr int64_t kTurnedBytes = 1024;

/// The result, the source, and each link's other argument.
using Operands = std::array<Operand, 2 + Map::kMaxLinks>;

/// Large inputs are fetched ahead, and their result goes past the caches unless it has just been read.
enum class Traffic : uint8_t { kCached, kFetched, kStreamed };

/// Whether each row of `width` elements starts where the last one ends.
bool has_joined_rows(const Operand& operand, int64_t width) {
  return !is_quantized(operand.type) && operand.strides[2] == width * operand.strides[3];
}

/// As Machine::read, for the same columns of several rows, one after another.
const float* read_rows(const Machine& machine, const Operand& input, Range rows, Range columns, float* buffer) {
  const int64_t width = columns.size();
  if (rows.size() == 1 || has_joined_rows(input, width))
    return machine.read(input, input.row(0, 0, rows.first), {columns.first, columns.first + rows.size() * width},
                        buffer);
  for (int64_t i = 0; i < rows.size(); ++i)
    machine.read_into(input, input.row(0, 0, rows.first + i), columns, buffer + i * width);
  return buffer;
}

void copy_piece(const Machine& machine, const Operands& operands, int64_t row, Range columns, bool streams) {
  const Operand& result = operands[0];
  const Operand& source = operands[1];
  const int64_t element = result.strides[3];
  if (!streams || source.strides[3] != element)
    return copy_columns(source, source.row(0, 0, row), result, result.row(0, 0, row), columns);
  kernels<MoveKernels>(machine.isa)
      .stream(source.row(0, 0, row) + columns.first * element, result.row(0, 0, row) + columns.first * element,
              columns.size() * element);
}

/// A piece has several rows only if there are links, and the result's rows are joined.
void map_piece(const Machine& machine, const Map& map, const Operands& operands, Range rows, Range columns,
               Traffic traffic) {
  const bool streams = traffic == Traffic::kStreamed;
  const Operand& result = operands[0];
  const Operand& source = operands[1];
  if (map.links.empty() && source.type == result.type)
    return copy_piece(machine, operands, rows.first, columns, streams);
  std::byte* result_row = result.row(0, 0, rows.first);
  const Range written{columns.first, columns.first + rows.size() * columns.size()};

  alignas(64) float buffer[kPiece];
  alignas(64) float other_buffer[kPiece];
  float* last = Machine::place(result, result_row, written, buffer);
  // The last link streams its own floats, if they are whole lines.
  const bool link_streams = streams && last != buffer && !map.links.empty() &&
                            (reinterpret_cast<uintptr_t>(last) | written.size() * sizeof(float)) % kCacheLine == 0;
  if (streams && !link_streams) last = buffer;
  const auto ahead_of = [&](const Operand& input) -> Ahead {
    const int64_t stride = input.strides[3];
    if (traffic == Traffic::kCached || stride == 0 || stride > int64_t{sizeof(float)}) return {};
    return {input.row(0, 0, rows.first) + columns.first * stride + kFetchAhead, stride};
  };
  const float* values = read_rows(machine, source, rows, columns, map.links.empty() ? last : buffer);
  for (size_t i = 0; i < map.links.size(); ++i) {
    const Map::Link& link = map.links[i];
    const Operand& other = operands[2 + i];
    const float* others = other ? read_rows(machine, other, rows, columns, other_buffer) : nullptr;
    const bool is_last = i + 1 == map.links.size();
    float* next = is_last ? last : buffer;
    if (link.other_first) std::swap(values, others);
    // Each link fetches for the one before it, and the first for the source.
    machine.functions.apply_with({ahead_of(operands[1 + i]), is_last && link_streams}, link.scalar, values, others,
                                 next, written.size());
    values = next;
  }
  if (!streams) return machine.write(result, result_row, written, values);
  if (!link_streams) stream_columns(machine, result, result_row, written, values);
}

/// Cuts a Map's tensors into tiles, with as few and as long rows as they all allow.
class Tiles {
 public:
  Tiles(const Map& map, const Tensor& result) : tensors_(map.inputs()) {
    tensors_.insert(tensors_.begin(), result);
    std::vector<Operand*> given;
    for (size_t i = 0; i < tensors_.size(); ++i) {
      if (const Tensor& tensor = tensors_[i]) {
        operands_[i] =
            stretched({nullptr, tensor.shape().padded(), tensor.strides(), tensor.type()}, result.shape().padded());
        given.push_back(&operands_[i]);
      }
    }
    simplify_axes(given);
    // Calling each function for a few elements would cost more than strides do.
    if (!is_quantized(result.type()) && !is_quantized(map.source.type()) && sizes()[3] < 8 && sizes()[2] > sizes()[3])
      swap_axes(2, 3);
    find_transposed();
    const auto is_updated = [&](const Tensor& input) { return input && input.node().owner == result.node().owner; };
    if (is_streamed(operands_[0], result.shape().elements()))
      traffic_ = std::ranges::any_of(map.inputs(), is_updated) ? Traffic::kFetched : Traffic::kStreamed;
    width_ = std::min(sizes()[3], transposed_ > 0 ? kTurnedWidth : kRowPieces * kPiece);
    height_ = std::min(sizes()[2], transposed_ > 0 ? kTurnedBytes / operands_[transposed_].strides[2]
                                                   : std::max<int64_t>(kPiece / width_, 1));
    joins_rows_ = !map.links.empty() && width_ * height_ <= kPiece && has_joined_rows(operands_[0], width_) &&
                  width_ == sizes()[3];
  }

  int64_t scratch_bytes() const { return transposed_ > 0 ? padded(height_ * turned_stride()) : 0; }

  void run(Machine& machine, const Map& map, const Memory& memory, std::byte* scratch) const {
    Operands operands = operands_;
    for (size_t i = 0; i < tensors_.size(); ++i) operands[i].data = memory[tensors_[i]].data;
    const int64_t across = ceil_div(sizes()[3], width_);
    // Where heads and tokens have changed places, going along the source's nearer axis keeps both sides in runs.
    const bool is_crossed = operands[1].strides[1] < operands[1].strides[2];
    Axes bands{sizes()[0], sizes()[1], ceil_div(sizes()[2], height_)};
    if (is_crossed) std::swap(bands[1], bands[2]);
    machine.for_ranges(bands[0] * bands[1] * bands[2] * across, width_ * height_, [&](Range tiles, int thread) {
      for (int64_t tile = tiles.first; tile < tiles.end; ++tile) {
        RowIndex at = row_index(bands, tile / across);
        if (is_crossed) std::swap(at[1], at[2]);
        at[2] *= height_;
        run_tile(machine, map, operands, at, piece(tile % across, width_, sizes()[3]),
                 scratch + thread * scratch_bytes());
      }
      finish_streams(machine, traffic_ == Traffic::kStreamed);
    });
  }

 private:
  // So many pieces of a row share the cost of finding a tile.
  static constexpr int64_t kRowPieces = 8;

  const Axes& sizes() const { return operands_[0].sizes; }
  /// An odd number of cache lines, which spreads a column over the cache.
  int64_t turned_stride() const { return (ceil_div(width_ * operands_[transposed_].strides[2], 64) | 1) * 64; }

  void run_tile(const Machine& machine, const Map& map, Operands tile, const RowIndex& top, Range columns,
                std::byte* scratch) const {
    const int64_t rows = std::min(height_, sizes()[2] - top[2]);
    for (Operand& operand : tile) {
      if (operand)
        operand.data = row_at(operand, top) + columns.first / info(operand.type).block_size * operand.strides[3];
    }
    const Operand unturned = tile[transposed_];
    if (transposed_ > 0) turn(machine, tile[transposed_], rows, columns.size(), scratch);
    if (joins_rows_) return map_piece(machine, map, tile, {0, rows}, {0, columns.size()}, traffic_);
    for (int64_t row = 0; row < rows; ++row) {
      // Reading the next tile goes on while this one is written.
      if (transposed_ > 0 && traffic_ != Traffic::kCached) {
        for (int64_t i = row * width_ / rows; i < (row + 1) * width_ / rows; ++i)
          fetch(unturned.data + (width_ + i) * unturned.strides[3], rows * unturned.strides[2]);
      }
      for (int64_t i = 0; i * kPiece < columns.size(); ++i)
        map_piece(machine, map, tile, {row, row + 1}, piece(i, kPiece, columns.size()), traffic_);
    }
  }

  void swap_axes(int a, int b) {
    for (Operand& operand : operands_) {
      std::swap(operand.sizes[a], operand.sizes[b]);
      std::swap(operand.strides[a], operand.strides[b]);
    }
  }

  /// Finds the first input that is contiguous along another axis than the last, and makes that axis 2.
  void find_transposed() {
    for (size_t i = 1; i < tensors_.size(); ++i) {
      const Operand& input = operands_[i];
      const int element = info(input.type).block_bytes;
      const auto axis = std::ranges::find(input.strides, element) - input.strides.begin();
      if ((element != 2 && element != 4) || input.strides[3] <= element || axis == kMaxRank) continue;
      swap_axes(static_cast<int>(axis), 2);
      transposed_ = i;
      return;
    }
  }

  /// Points `tile` at a copy of it that has contiguous rows.
  void turn(const Machine& machine, Operand& tile, int64_t rows, int64_t columns, std::byte* scratch) const {
    const int element = info(tile.type).block_bytes;
    kernels<MoveKernels>(machine.isa)
        .transpose({tile.data, columns, rows, tile.strides[3], element}, scratch, turned_stride());
    tile.data = scratch;
    tile.strides = {0, 0, turned_stride(), element};
  }

  std::vector<Tensor> tensors_;  ///< In the order of Operands.
  Operands operands_;            ///< Without their addresses.
  size_t transposed_ = 0;        ///< Zero if no input is.
  Traffic traffic_ = Traffic::kCached;
  bool joins_rows_ = false;  ///< Whether a tile's rows are so short that they make one piece.
  int64_t width_ = 0;
  int64_t height_ = 0;
};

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
  const Tiles tiles(op, result);
  return {[&machine, op, tiles](const Memory& memory, std::byte* scratch) { tiles.run(machine, op, memory, scratch); },
          machine.threads() * tiles.scratch_bytes()};
}

}  // namespace nybble::cpu
