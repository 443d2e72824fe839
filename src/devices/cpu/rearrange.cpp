// The rearranging family. A task takes some columns of many rows, so it works out once where those columns come from.
#include "graph/ops/rearrange.h"

#include <numeric>

#include "devices/cpu/lower.h"
#include "devices/cpu/streams.h"

namespace nybble::cpu {
namespace {

// The columns of a table, which has to stay in the first cache.
constexpr int64_t kTabled = 1024;
// Without a table, a piece only has to be short enough for threads to share a single row.
constexpr int64_t kUntabled = 65536;
// A shorter row goes faster through a table than through memcpy.
constexpr int64_t kLeastRun = 32;
// The lines at the ends of a run go through the caches, so only rows of many lines gain from going past them.
constexpr int64_t kLeastStreamedRow = 512;

/// Whether rows are made of long stretches of consecutive elements.
bool has_runs(const IndexMap& map, const Operand& source) {
  const Slide& along = map.slides[3];
  return map.keeps_rows() && along.dilation == 1 && map.divisors[3] == 1 && along.size >= kLeastRun &&
         source.strides[3] == info(source.type).block_bytes;
}

/// Steps to the next place or tap, as `IndexMap::place_of` and `tap_of` count them.
void step_on(Axes& digits, const IndexMap& map, int64_t Slide::* count) {
  for (int axis = kMaxRank - 1; ++digits[axis] == map.slides[axis].*count && axis > 0; --axis) digits[axis] = 0;
}

template <class Element>
class Mover {
 public:
  /// With `streams`, runs and fills are written past the caches.
  Mover(const Rearrange& op, const Operand& source, const Operand& result, Range columns, const MoveKernels* streams)
      : map_(op.map),
        source_(source),
        result_(result.as<Element>()),
        fill_(op.fill),
        columns_(columns),
        streams_(streams) {}

  void move(Range rows) const {
    if (!map_.keeps_rows()) return move_windows(rows);
    if (has_runs(map_, source_))
      return move_rows(rows, [&](const std::byte* from, Element* to, Range kept) { copy_runs(from, to, kept); });

    std::array<int64_t, kTabled> offsets;
    for (int64_t i = 0; i < columns_.size(); ++i) {
      const int64_t index = map_.source_index(3, 0, columns_.first + i);
      offsets[i] = index == IndexMap::kFill ? index : index * source_.strides[3];
    }
    move_rows(rows, [&offsets, fill = fill_, first = columns_.first](const std::byte* from, Element* to, Range kept) {
      for (int64_t i = kept.first; i < kept.end; ++i)
        to[i] = offsets[i - first] == IndexMap::kFill ? fill : element_at(from + offsets[i - first]);
    });
  }

 private:
  static Element element_at(const std::byte* address) { return *reinterpret_cast<const Element*>(address); }

  void fill(Element* to, int64_t count) const {
    if (streams_ == nullptr) return void(std::fill_n(to, count, fill_));
    if (count > 0)
      streams_->stream_word(fill_ * (sizeof(Element) == 2 ? 0x10001U : 1), reinterpret_cast<std::byte*>(to),
                            count * sizeof(Element));
  }

  void copy_run(const Element* from, Element* to, int64_t count) const {
    if (streams_ == nullptr) return void(std::copy_n(from, count, to));
    // The next row's run most likely starts in the same column, where the hardware would not look.
    fetch(reinterpret_cast<const std::byte*>(from) + source_.strides[2],
          std::min<int64_t>(count * sizeof(Element), kFetchAhead));
    streams_->stream(from, reinterpret_cast<std::byte*>(to), count * sizeof(Element));
  }

  /// Fills what lies outside the source's rows or the triangle, and leaves the rest to `copy`.
  template <class Copy>
  void move_rows(Range rows, const Copy& copy) const {
    Axes place = map_.place_of(rows.first);
    for (int64_t row = rows.first; row < rows.end; ++row, step_on(place, map_, &Slide::places)) {
      Element* to = result_ + row * map_.slides[3].taps;
      const int64_t start = map_.source_offset(place, {}, source_.strides, 3);
      const int64_t first = std::clamp(place[2] + map_.lowest, columns_.first, columns_.end);
      const int64_t end =
          start == IndexMap::kFill ? first : std::clamp(place[2] + map_.highest + 1, first, columns_.end);
      fill(to + columns_.first, first - columns_.first);
      if (first < end) copy(source_.data + start, to, {first, end});
      fill(to + end, columns_.end - end);
    }
  }

  void copy_runs(const std::byte* row, Element* to, Range kept) const {
    const Slide& along = map_.slides[3];
    for (int64_t i = kept.first, count = 0; i < kept.end; i += count) {
      const int64_t index = map_.source_index(3, 0, i);
      const auto* from = reinterpret_cast<const Element*>(row);
      if (index == IndexMap::kFill) {
        count = (i < along.padding ? std::min(along.padding, kept.end) : kept.end) - i;
        fill(to + i, count);
      } else if (map_.edge == Edge::kReflect && map_.source_index(3, 0, i + 1) < index) {
        count = std::min(index, kept.end - i);
        std::reverse_copy(from + index + 1 - count, from + index + 1, to + i);
      } else {
        count = std::min(along.size - index, kept.end - i);
        copy_run(from + index, to + i, count);
      }
    }
  }

  /// Every window has the same offsets from its corner. Only those that hang over an edge check each tap.
  void move_windows(Range rows) const {
    std::array<int64_t, kTabled> offsets;
    std::array<Axes, kTabled> reaches;
    const int64_t count = columns_.size();
    Axes tap = map_.tap_of(columns_.first);
    for (int64_t i = 0; i < count; ++i, step_on(tap, map_, &Slide::taps)) {
      for (int axis = 0; axis < kMaxRank; ++axis) reaches[i][axis] = tap[axis] * map_.slides[axis].dilation;
      offsets[i] = offset_of(reaches[i]);
    }

    Axes place = map_.place_of(rows.first);
    for (int64_t row = rows.first; row < rows.end; ++row, step_on(place, map_, &Slide::places)) {
      Element* to = result_ + row * map_.columns() + columns_.first;
      Axes corner{};
      bool is_inside = true;
      for (int axis = 0; axis < kMaxRank; ++axis) {
        const Slide& slide = map_.slides[axis];
        corner[axis] = slide.at(place[axis], 0);
        is_inside = is_inside && corner[axis] >= 0 && slide.at(place[axis], slide.taps - 1) < slide.size;
      }
      const int64_t start = offset_of(corner);
      if (is_inside) {
        const std::byte* from = source_.data + start;
        for (int64_t i = 0; i < count; ++i) to[i] = element_at(from + offsets[i]);
      } else {
        for (int64_t i = 0; i < count; ++i)
          to[i] = holds(corner, reaches[i]) ? element_at(source_.data + (start + offsets[i])) : fill_;
      }
    }
  }

  int64_t offset_of(const Axes& index) const {
    return std::inner_product(index.begin(), index.end(), source_.strides.begin(), int64_t{0});
  }

  bool holds(const Axes& corner, const Axes& reach) const {
    const auto on = [&](int axis) { return map_.slides[axis].holds(corner[axis] + reach[axis]); };
    return on(3) && on(2) && on(1) && on(0);
  }

  const IndexMap& map_;
  const Operand& source_;
  Element* result_;
  Element fill_;
  Range columns_;
  const MoveKernels* streams_;
};

}  // namespace

template <>
Kernel lower(Machine& machine, const Rearrange& op, const Step& step) {
  return {[&machine, op, result = step.results[0]](const Memory& memory, std::byte* /*scratch*/) {
    const Operand from = memory[op.source];
    const Operand to = memory[result];
    const int64_t width = has_runs(op.map, from) ? kUntabled : kTabled;
    const bool is_large =
        has_runs(op.map, from) && op.map.slides[3].size >= kLeastStreamedRow && result.node().bytes() >= kLeastStreamed;
    const MoveKernels* streams = is_large ? &kernels<MoveKernels>(machine.isa) : nullptr;
    machine.for_tiles(op.map.rows(), op.map.columns(), width, [&](Range rows, Range columns, int /*thread*/) {
      if (info(to.type).block_bytes == 2) {
        Mover<uint16_t>(op, from, to, columns, streams).move(rows);
      } else {
        Mover<uint32_t>(op, from, to, columns, streams).move(rows);
      }
      finish_streams(machine, is_large);
    });
  }};
}

}  // namespace nybble::cpu
