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
    for_each_field(block, [&]<Field field>(const formats::Numbers<F, field>& numbers) {
      if constexpr (Layout::has_planes(field)) {
        put_planes<field, 0>(numbers);
      } else {
#pragma GCC unroll 16
        for (size_t i = 0; i < numbers.size(); ++i) put(bit<field>(i), formats::field_width<F>(field), numbers[i]);
      }
    });
  }

  /// From row `row` of a panel's block.
  Words(const std::byte* panel, int row, int panel_rows) {
    std::memcpy(short_word(), panel + Layout::kShortBytes * row, Layout::kShortBytes);
    panel += Layout::kShortBytes * panel_rows + 4 * row;
    for (int i = 1; i <= Layout::kWholeWords; ++i, panel += 4 * panel_rows) std::memcpy(&words_[i], panel, 4);
  }

  void store(std::byte* panel, int row, int panel_rows) {
    std::memcpy(panel + Layout::kShortBytes * row, short_word(), Layout::kShortBytes);
    panel += Layout::kShortBytes * panel_rows + 4 * row;
    for (int i = 1; i <= Layout::kWholeWords; ++i, panel += 4 * panel_rows) std::memcpy(panel, &words_[i], 4);
  }

  formats::Block<F> block() const {
    formats::Block<F> block{};
    for_each_field(block, [&]<Field field>(formats::Numbers<F, field>& numbers) {
      if constexpr (Layout::has_planes(field)) {
        get_planes<field, 0>(numbers);
      } else {
        for (size_t i = 0; i < numbers.size(); ++i) numbers[i] = get(bit<field>(i), formats::field_width<F>(field));
      }
    });
    return block;
  }

 private:
  using Layout = PackedBlock<F>;

  template <class Block, class Action>
  static void for_each_field(Block& block, const Action& action) {
    [&](auto&... numbers) { (action(numbers), ...); }(block.scales, block.min_scales, block.group_scales,
                                                      block.group_mins, block.signs, block.codes);
  }

  std::byte* short_word() { return reinterpret_cast<std::byte*>(words_) + 4 - Layout::kShortBytes; }

  template <Field field>
  static int bit(int index) {
    constexpr int kStart = 32 + Layout::start(field);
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

  template <Field field, int first_bit>
  void put_planes(const formats::Numbers<F, field>& numbers) {
    constexpr Plane kPlane{formats::field_width<F>(field), first_bit};
    if constexpr (kPlane.exists()) {
      constexpr uint32_t kMask = kPlane.mask();
#pragma GCC unroll 1
      for (size_t first = 0; first < numbers.size(); first += kChunk) {
        uint8_t bytes[kChunk];
        for (int i = 0; i < kChunk; ++i) bytes[i] = numbers[first + i] >> first_bit / 8 * 8;
        const auto quads = std::bit_cast<std::array<uint32_t, kQuads>>(bytes);
        uint32_t* words = words_ + bit<field>(first) / 32;
#pragma GCC unroll 8
        for (int quad = 0; quad < kQuads; ++quad)
          words[Place<kPlane>::word(quad)] |= (quads[quad] >> first_bit % 8 & kMask) << Place<kPlane>::shift(quad);
      }
      put_planes<field, kPlane.next().first_bit>(numbers);
    }
  }

  template <Field field, int first_bit>
  void get_planes(formats::Numbers<F, field>& numbers) const {
    constexpr Plane kPlane{formats::field_width<F>(field), first_bit};
    if constexpr (kPlane.exists()) {
      constexpr uint32_t kMask = kPlane.mask();
#pragma GCC unroll 1
      for (unsigned i = 0; i < numbers.size(); ++i) {
        const unsigned quad = i / kQuad % kQuads;
        const uint32_t word = words_[bit<field>(i / kChunk * kChunk) / 32 + Place<kPlane>::word(quad)];
        numbers[i] |= (word >> (i % kQuad * 8 + Place<kPlane>::shift(quad)) & kMask & 0xff) << first_bit;
      }
      get_planes<field, kPlane.next().first_bit>(numbers);
    }
  }

  /// The short word is the end of the first, and the last is spare.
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
        Words<F> words(formats::Block<F>::unpack(blocks + i * F::kBytes));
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
