#include "devices/cpu/packing.h"

#include <cstring>

#include "devices/cpu/packed_block.h"
#include "formats/block.h"
#include "formats/formats.h"

namespace nybble::cpu {
namespace {

using formats::Field;

/// One row's words of a packed block.
template <class F>
class Words {
 public:
  explicit Words(const formats::Block<F>& block) {
    if constexpr (Layout::kHasPlanes) {
      for (int chunk = 0; chunk < F::kWeights / kChunk; ++chunk) {
        uint32_t quads[kQuads];
        std::memcpy(quads, &block.codes[chunk * kChunk], kChunk);
        put_plane<Layout::kLow>(quads, chunk);
        put_plane<Layout::kHigh>(quads, chunk);
      }
    }
    for_each_listed_field(block, [&]<Field field>(const formats::Numbers<F, field>& numbers) {
#pragma GCC unroll 16
      for (size_t i = 0; i < numbers.size(); ++i) put(bit<field>(i), formats::field_width<F>(field), numbers[i]);
    });
  }

  /// From row `row` of a panel's block.
  Words(const std::byte* panel, int row, int panel_rows) {
    for (int i = 0; i < Layout::kWholeWords; ++i, panel += 4 * panel_rows) std::memcpy(&words_[i], panel + 4 * row, 4);
    std::memcpy(&words_[Layout::kWholeWords], panel + Layout::kLastBytes * row, Layout::kLastBytes);
  }

  void store(std::byte* panel, int row, int panel_rows) const {
    for (int i = 0; i < Layout::kWholeWords; ++i, panel += 4 * panel_rows) std::memcpy(panel + 4 * row, &words_[i], 4);
    std::memcpy(panel + Layout::kLastBytes * row, &words_[Layout::kWholeWords], Layout::kLastBytes);
  }

  formats::Block<F> block() const {
    formats::Block<F> block;
    if constexpr (Layout::kHasPlanes) {
      for (int i = 0; i < F::kWeights / kQuad; ++i) {
        const uint32_t quad = get_plane(Layout::kLow, i) | get_plane(Layout::kHigh, i);
        std::memcpy(&block.codes[i * kQuad], &quad, kQuad);
      }
    }
    for_each_listed_field(block, [&]<Field field>(formats::Numbers<F, field>& numbers) {
      for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = get(bit<field>(i), formats::field_width<F>(field));
    });
    return block;
  }

 private:
  using Layout = PackedBlock<F>;

  template <class Block, class Action>
  static void for_each_listed_field(Block& block, const Action& action) {
    if constexpr (!Layout::kHasPlanes) action(block.codes);
    [&](auto&... numbers) { (action(numbers), ...); }(block.signs, block.group_scales, block.group_mins, block.scales,
                                                      block.min_scales);
  }

  template <Field field>
  static int bit(int index) {
    constexpr int kStart = Layout::start(field);
    constexpr int kWidth = formats::field_width<F>(field);
    return kStart + index * kWidth;
  }

  void put(int first, int width, uint32_t number) {
    words_[first / 32] |= number << first % 32;
    if (first % 32 + width > 32) words_[first / 32 + 1] |= number >> (32 - first % 32);
  }

  uint32_t get(int first, int width) const {
    return (uint64_t{words_[first / 32 + 1]} << 32 | words_[first / 32]) >> first % 32 & ((1U << width) - 1);
  }

  template <Plane plane>
  void put_plane(const uint32_t* quads, int chunk) {
    for (int first = 0; first < plane.width; ++first) {
      uint32_t word = 0;
      for (int quad = first; quad < kQuads; quad += plane.width)
        word |= (quads[quad] >> plane.first_bit & plane.mask()) << (quad - first);
      words_[chunk * Layout::kCodeWidth + plane.first_bit + first] = word;
    }
  }

  uint32_t get_plane(Plane plane, int quad) const {
    if (plane.width == 0) return 0;
    const uint32_t word = words_[quad / kQuads * Layout::kCodeWidth + plane.word(quad % kQuads)];
    return (word >> plane.shift(quad % kQuads) & plane.mask()) << plane.first_bit;
  }

  uint32_t words_[Layout::kWholeWords + 2] = {};
};

}  // namespace

Packing::Packing(const Machine& machine, Type type)
    : floats_(&machine.floats),
      type_(type),
      panel_rows_(is_float(type) ? machine.floats.panel_rows : machine.integers.panel_rows),
      block_size_(info(type).block_size),
      block_bytes_(info(type).block_bytes) {
  formats::with_format<formats::All>(type, [&]<class F>(F /*format*/) { block_bytes_ = PackedBlock<F>::kBytes; });
}

void Packing::pack_panel(const std::byte* from, int64_t stride, int rows, int64_t columns, std::byte* to) const {
  if (is_float(type_)) return floats_->interleave(type_, from, stride, rows, columns, to);
  formats::with_format<formats::All>(type_, [=, panel_rows = panel_rows_]<class F>(F /*format*/) {
    for (int row = 0; row < panel_rows; ++row) {
      const std::byte* blocks = from + std::min(row, rows - 1) * stride;
      for (int64_t i = 0; i < columns / F::kWeights; ++i) {
        const Words<F> words(formats::Block<F>::unpack(blocks + i * F::kBytes));
        words.store(to + i * PackedBlock<F>::kBytes * panel_rows, row, panel_rows);
      }
    }
  });
}

void Packing::unpack_row(const Operand& weight, int64_t row, std::byte* to) const {
  const int64_t columns = weight.sizes[3];
  const std::byte* panel = weight.data + row / panel_rows_ * panel_bytes(columns);
  const int place = static_cast<int>(row % panel_rows_);
  if (is_float(type_)) {
    const Operand interleaved{.strides = {0, 0, 0, panel_bytes(1)}, .type = type_};
    return copy_columns(interleaved, panel + place * block_bytes_, weight, to, {0, columns});
  }
  formats::with_format<formats::All>(type_, [&]<class F>(F /*format*/) {
    for (int64_t i = 0; i < columns / F::kWeights; ++i)
      Words<F>(panel + i * block_bytes_ * panel_rows_, place, panel_rows_).block().pack(to + i * F::kBytes);
  });
}

void pack_rows(Machine& machine, const Operand& weight, int64_t first_row, std::span<const std::byte> rows) {
  const Packing packing(machine, weight.type);
  const int64_t columns = weight.sizes[3];
  const int64_t stride = weight.strides[2];
  const int64_t count = std::ssize(rows) / stride;
  const int height = packing.panel_rows();
  machine.for_ranges(ceil_div(count, height), height * columns, [&](Range panels, int /*thread*/) {
    for (int64_t panel = panels.first; panel < panels.end; ++panel) {
      const Range part = piece(panel, height, count);
      packing.pack_panel(&rows[part.first * stride], stride, static_cast<int>(part.size()), columns,
                         weight.data + (first_row / height + panel) * packing.panel_bytes(columns));
    }
  });
}

void unpack_rows(Machine& machine, const Operand& weight, std::span<std::byte> rows) {
  const Packing packing(machine, weight.type);
  machine.for_ranges(weight.rows(), weight.sizes[3], [&](Range part, int /*thread*/) {
    for (int64_t row = part.first; row < part.end; ++row)
      packing.unpack_row(weight, row, &rows[row * weight.strides[2]]);
  });
}

}  // namespace nybble::cpu
