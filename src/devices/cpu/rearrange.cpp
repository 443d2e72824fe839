// The rearranging family. A task takes some columns of many rows, so it works out once where those columns come from.
#include "graph/ops/rearrange.h"

#include <cstring>
#include <utility>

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
// A band of windows, which stays in the near caches. Their taps are copied in words of this many bytes.
constexpr int64_t kBandWindows = 64;
constexpr int64_t kBandColumns = 192;
constexpr int64_t kWordBytes = 16;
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
    const auto gather = [&offsets, fill = fill_, first = columns_.first](const std::byte* from, Element* to,
                                                                         Range kept) {
      for (int64_t i = kept.first - first; i < kept.end - first; ++i)
        *to++ = offsets[i] == IndexMap::kFill ? fill : element_at(from + offsets[i]);
    };
    if (streams_ == nullptr)
      return move_rows(rows,
                       [&](const std::byte* from, Element* to, Range kept) { gather(from, to + kept.first, kept); });

    // An enlarged image takes each row several times running.
    std::array<Element, kTabled> line;
    const std::byte* held = nullptr;
    move_rows(rows, [&](const std::byte* from, Element* to, Range kept) {
      if (std::exchange(held, from) != from) {
        fetch(from + kFetchAhead, std::min<int64_t>(map_.slides[3].size, kTabled) * sizeof(Element));
        gather(from, line.data(), columns_);
      }
      put(&line[kept.first - columns_.first], to + kept.first, kept.size());
    });
  }

 private:
  static constexpr int64_t kWord = kWordBytes / sizeof(Element);
  using Window = std::array<Element, kBandColumns + kWord>;
  using Band = std::array<Window, kBandWindows>;

  static Element element_at(const std::byte* address) { return *reinterpret_cast<const Element*>(address); }

  void fill(Element* to, int64_t count) const {
    if (streams_ == nullptr) return void(std::fill_n(to, count, fill_));
    if (count > 0)
      streams_->stream_word(fill_ * (sizeof(Element) == 2 ? 0x10001U : 1), reinterpret_cast<std::byte*>(to),
                            count * sizeof(Element));
  }

  void put(const Element* from, Element* to, int64_t count) const {
    if (streams_ == nullptr) return void(std::copy_n(from, count, to));
    streams_->stream(from, reinterpret_cast<std::byte*>(to), count * sizeof(Element));
  }

  void copy_run(const Element* from, Element* to, int64_t count) const {
    // The next row's run most likely starts in the same column, where the hardware would not look.
    if (streams_ != nullptr) {
      fetch(reinterpret_cast<const std::byte*>(from) + source_.strides[2],
            std::min<int64_t>(count * sizeof(Element), kFetchAhead));
    }
    put(from, to, count);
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

  /// Takes a band of windows that stand side by side, so that each row of the source is read once for all of them.
  void move_windows(Range rows) const {
    const Slide& along = map_.slides[3];
    const Axes first_tap = map_.tap_of(columns_.first);
    Band band;
    for (int64_t row = rows.first; row < rows.end;) {
      const Axes place = map_.place_of(row);
      const int64_t windows = std::min({kBandWindows, along.places - place[3], rows.end - row});
      Axes tap = first_tap;
      for (int64_t column = 0; column < columns_.size(); step_on(tap, map_, &Slide::taps)) {
        const int64_t count = std::min(along.taps - tap[3], columns_.size() - column);
        take_taps(map_.source_offset(place, tap, source_.strides, 3), along.at(place[3], tap[3]), count,
                  std::span(band).first(windows), column);
        column += count;
        tap[3] += count - 1;
      }
      for (int64_t i = 0; i < windows; ++i, ++row)
        put(band[i].data(), result_ + row * map_.columns() + columns_.first, columns_.size());
    }
  }

  /// Gives each window `count` taps of one row of the source, from `column` on. The first window's start at `index`.
  /// What follows them in a window may be overwritten.
  void take_taps(int64_t row_offset, int64_t index, int64_t count, std::span<Window> windows, int64_t column) const {
    const Slide& along = map_.slides[3];
    const int64_t step = source_.strides[3];
    const int64_t size = row_offset == IndexMap::kFill ? 0 : along.size;
    const std::byte* row = source_.data + std::max<int64_t>(row_offset, 0);
    // The windows whose words all lie within the row.
    Slide::Span whole;
    if (along.dilation == 1 && step == sizeof(Element) && size >= round_up(count, kWord)) {
      const Slide starts{size - round_up(count, kWord) + 1, std::ssize(windows), 1, along.stride, 1, -index};
      whole = starts.places_inside(0);
    }
    const int64_t apart = along.stride * step;
    for (int64_t tap = 0; tap < count && whole.first < whole.end; tap += kWord) {
      const std::byte* from = row + (index + tap) * step;
#pragma GCC unroll 4
      for (int64_t i = whole.first; i < whole.end; ++i)
        std::memcpy(&windows[i][column + tap], from + i * apart, kWordBytes);
    }
    for (const Range others : {Range{0, whole.first}, Range{whole.end, std::ssize(windows)}}) {
      for (int64_t i = others.first; i < others.end; ++i) {
        for (int64_t tap = 0, at = index + i * along.stride; tap < count; ++tap, at += along.dilation)
          windows[i][column + tap] = at >= 0 && at < size ? element_at(row + at * step) : fill_;
      }
    }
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
    const bool copies_runs = has_runs(op.map, from);
    const int64_t width = copies_runs ? kUntabled : (op.map.keeps_rows() ? kTabled : kBandColumns);
    const bool has_whole_lines = op.map.columns() * info(to.type).block_bytes % kCacheLine == 0;
    const bool is_large = result.node().bytes() >= kLeastStreamed &&
                          (copies_runs ? op.map.slides[3].size >= kLeastStreamedRow : has_whole_lines);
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
