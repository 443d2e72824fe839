#include "devices/cpu/repacker.h"

#include <cstring>
#include <functional>
#include <utility>

#include "base/vectorized.h"
#include "devices/cpu/fetch.h"
#include "devices/cpu/packed_block.h"
#include "formats/block.h"
#include "formats/formats.h"

namespace nybble::cpu {
namespace {

using formats::Field;

// Bounds on a panel and on a block.
constexpr int kMostRows = 32;
constexpr int kMostWords = 64;
// A panel's rows are more streams than a processor follows by itself.
constexpr int kFetchDistance = 256;

/// Digits in base three are no bits to move, so TQ1_0 is packed as the TQ2_0 that has the same numbers.
template <class From, class To>
void convert_ternary(const std::byte* from, std::byte* to) {
  const auto source = formats::Block<From>::unpack(from);
  formats::Block<To> block;
  std::ranges::copy(source.scales, block.scales.begin());
  std::ranges::copy(source.codes, block.codes.begin());
  block.pack(to);
}

/// A field, in both layouts.
struct FieldLayout {
  Field field;
  int count;
  int start;
  bool has_planes;

  /// Where the packed block keeps one bit of a number that has `width` of them.
  int place(int index, int width, int bit) const {
    if (!has_planes) return start + index * width + bit;
    Plane plane{width};
    while (plane.next().first_bit <= bit) plane = plane.next();
    const int quad = index / kQuad % kQuads;
    const int word = index / kChunk * width + static_cast<int>(plane.words() >> 4 * quad & 15);
    return start + word * 32 + index % kQuad * 8 + quad * plane.width() % 8 + bit - plane.first_bit;
  }
};

template <class F>
constexpr std::array<FieldLayout, 6> kFields = [] {
  std::array<FieldLayout, 6> fields{};
  for (size_t i = 0; i < fields.size(); ++i) {
    const auto field = static_cast<Field>(i);
    fields[i] = {field, formats::field_count<F>(field), PackedBlock<F>::start(field),
                 PackedBlock<F>::has_planes(field)};
  }
  return fields;
}();

template <class Add>
[[gnu::noinline]] void for_each_bit(const std::array<FieldLayout, 6>& fields, formats::Bits (*locate)(Field, int),
                                    const Add& add) {
  for (const FieldLayout& layout : fields) {
    for (int index = 0; index < layout.count; ++index) {
      const formats::Bits bits = locate(layout.field, index);
      for (int piece = 0, bit = 0; piece < bits.count; ++piece) {
        for (int i = 0; i < bits.pieces[piece].width; ++i, ++bit)
          add(bits.pieces[piece].first + i, 32 + layout.place(index, bits.width(), bit), (bits.flip >> bit & 1) != 0);
      }
    }
  }
}

}  // namespace

template <class F>
Repacker::Repacker(F /*format*/, Type type)
    : type_(type),
      file_bytes_(F::kBytes),
      short_bytes_(PackedBlock<F>::kShortBytes),
      words_(1 + PackedBlock<F>::kWholeWords),
      flips_(words_) {
  static_assert(F::kBytes < 4 * kMostWords);
  for_each_bit(kFields<F>, formats::locate<F>, std::bind_front(&Repacker::add, this));
}

void Repacker::add(int file_bit, int packed_bit, bool is_flipped) {
  const Move wanted{file_bit / 32, packed_bit / 32, (packed_bit - file_bit) & 31, 0};
  auto move = std::ranges::find_if(moves_, [&](const Move& known) {
    return known.file_word == wanted.file_word && known.packed_word == wanted.packed_word &&
           known.rotation == wanted.rotation;
  });
  if (move == moves_.end()) move = moves_.insert(move, wanted);
  move->mask |= 1U << packed_bit % 32;
  if (is_flipped) flips_[wanted.packed_word] |= 1U << packed_bit % 32;
}

const Repacker& Repacker::of(Type type) {
  const Repacker* found = nullptr;
  formats::with_format<formats::All>(type, [&]<class F>(F /*format*/) {
    static const Repacker kRepacker(std::conditional_t<F::kType == Type::TQ1_0, formats::TQ2_0, F>(), F::kType);
    found = &kRepacker;
  });
  return *found;
}

void Repacker::pack(const std::byte* from, int64_t stride, int rows, int64_t blocks, std::byte* panel,
                    int panel_rows) const {
  const int stored_bytes = info(type_).block_bytes;
  vectorized([=, this, file_bytes = file_bytes_] {
    std::byte* to = panel;
    uint32_t file[kMostWords][kMostRows] = {};
    uint32_t packed[kMostWords][kMostRows];
    for (int64_t block = 0; block < blocks; ++block) {
      for (int row = 0; row < panel_rows; ++row) {
        const std::byte* bytes = from + std::min(row, rows - 1) * stride + block * stored_bytes;
        fetch(bytes + kFetchDistance, stored_bytes);
        std::byte widened[formats::TQ2_0::kBytes];
        if (type_ == Type::TQ1_0)
          convert_ternary<formats::TQ1_0, formats::TQ2_0>(std::exchange(bytes, widened), widened);
        for (int i = 0; i < file_bytes / 4; ++i) std::memcpy(&file[i][row], bytes + 4 * i, 4);
        uint32_t last = 0;
        std::memcpy(&last, bytes + file_bytes - 4, 4);
        file[file_bytes / 4][row] = uint64_t{last} >> (32 - file_bytes % 4 * 8);
      }
      for (int i = 0; i < words_; ++i) std::fill_n(packed[i], kMostRows, flips_[i]);
      for (const Move move : moves_) {
        for (int row = 0; row < kMostRows; ++row)
          packed[move.packed_word][row] ^= std::rotl(file[move.file_word][row], move.rotation) & move.mask;
      }
      for (int row = 0; row < panel_rows && short_bytes_ > 0; ++row) {
        for (int i = 4 - short_bytes_; i < 4; ++i) *to++ = static_cast<std::byte>(packed[0][row] >> 8 * i);
      }
      for (int i = 1; i < words_; ++i, to += 4 * panel_rows) std::memcpy(to, packed[i], 4 * panel_rows);
    }
  });
}

void Repacker::unpack(const std::byte* panel, int panel_rows, int row, int64_t blocks, std::byte* to) const {
  // Here each move serves this many of the row's blocks at once.
  constexpr int kBatch = 16;
  const int stored_bytes = info(type_).block_bytes;
  vectorized([=, words = words_, short_bytes = short_bytes_, file_bytes = file_bytes_, this] {
    const std::byte* from = panel;
    uint32_t packed[kMostWords][kBatch];
    uint32_t file[kMostWords][kBatch];
    std::memset(packed, 0, words * sizeof packed[0]);
    for (int64_t first = 0; first < blocks; first += kBatch) {
      const int64_t count = std::min<int64_t>(blocks - first, kBatch);
      for (int block = 0; block < count; ++block) {
        // Whole words follow, and the shift drops what is read beyond the short one.
        uint32_t word = 0;
        std::memcpy(&word, from + short_bytes * row, 4);
        packed[0][block] = uint64_t{word} << (32 - 8 * short_bytes);
        from += short_bytes * panel_rows;
        for (int i = 1; i < words; ++i, from += 4 * panel_rows) std::memcpy(&packed[i][block], from + 4 * row, 4);
      }
      std::memset(file, 0, (file_bytes / 4 + 1) * sizeof file[0]);
      for (const Move move : moves_) {
        const uint32_t flip = flips_[move.packed_word];
        for (int block = 0; block < kBatch; ++block)
          file[move.file_word][block] |= std::rotr((packed[move.packed_word][block] ^ flip) & move.mask, move.rotation);
      }
      for (int block = 0; block < count; ++block) {
        std::byte* stored = to + (first + block) * stored_bytes;
        std::byte widened[formats::TQ2_0::kBytes];
        std::byte* bytes = type_ == Type::TQ1_0 ? widened : stored;
        for (int i = 0; i < file_bytes / 4; ++i) std::memcpy(bytes + 4 * i, &file[i][block], 4);
        const uint64_t last = uint64_t{file[file_bytes / 4][block]} << 32 | file[file_bytes / 4 - 1][block];
        const uint32_t end = last >> file_bytes % 4 * 8;
        std::memcpy(bytes + file_bytes - 4, &end, 4);
        if (type_ == Type::TQ1_0) convert_ternary<formats::TQ2_0, formats::TQ1_0>(widened, stored);
      }
    }
  });
}

}  // namespace nybble::cpu
