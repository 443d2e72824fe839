// kLanes blocks with their fields spread into vectors, and their packing into bytes.
#pragma once

#include <algorithm>
#include <cstddef>

#include "formats/format.h"
#include "formats/quantizer/lanes.h"

namespace nybble::formats {

template <class F>
class Tile {
 public:
  Ints* numbers(Field field) { return numbers_.data() + kFirsts[static_cast<int>(field)]; }

  /// Writes the blocks one after another.
  void pack(std::byte* blocks) const {
    std::array<Ints, F::kBytes> bytes{};
    if constexpr (F::kWeights == 32) {
      // With so few weights to a block, the quantizer is quick enough for this loop's overhead to show.
#pragma GCC unroll 72
      for (const Move& move : kMoves) move.apply(numbers_.data(), bytes.data());
    } else {
      for (const Move& move : kMoves) move.apply(numbers_.data(), bytes.data());
    }
    if constexpr (F::code_bits(0).digit >= 0) {
      // Base-3 digits are stored as a fraction of 256, rounded up.
      for (int i = 0; i < F::scale_bits(0).pieces[0].first / 8; ++i) bytes[i] = (bytes[i] * 256 + 242) / 243;
    }
#pragma GCC unroll 3
    for (int next = 0; next < F::kBytes; next += 16) {
      const int first = std::min(next, F::kBytes - 16);
      gather_bytes(&bytes[first], F::kBytes, blocks + first);
    }
  }

 private:
  static constexpr int kFields = 6;
  static constexpr auto kFirsts = [] {
    std::array<int, kFields + 1> firsts{};
    for (int field = 0; field < kFields; ++field) firsts[field + 1] = firsts[field] + field_count<F>(Field(field));
    return firsts;
  }();

  /// Takes some bits of a number to their place in one byte.
  struct Move {
    int number;
    int byte;
    int shift;
    int flip;
    int mask;
    int factor;

    void apply(const Ints* numbers, Ints* bytes) const {
      bytes[byte] += ((numbers[number] >> shift ^ flip) & mask) * factor;
    }
  };

  template <class Action>
  static constexpr void for_each_move(int number, const Bits& bits, const Action& action) {
    if (bits.digit >= 0)
      return action(Move{number, bits.pieces[0].first / 8, 0, 0, 3, static_cast<int>(power_of_three(4 - bits.digit))});
    for (int i = 0, shift = 0; i < bits.count; ++i) {
      for (int bit = bits.pieces[i].first, end = bit + bits.pieces[i].width; bit < end;) {
        const int width = std::min(end - bit, 8 - bit % 8);
        action(Move{number, bit / 8, shift, static_cast<int>(bits.flip >> shift), (1 << width) - 1, 1 << bit % 8});
        bit += width;
        shift += width;
      }
    }
  }

  template <class Action>
  static constexpr int for_each_move(const Action& action) {
    int count = 0;
    for (int field = 0; field < kFields; ++field) {
      for (int i = 0; i < field_count<F>(Field(field)); ++i)
        for_each_move(kFirsts[field] + i, locate<F>(Field(field), i), [&](const Move& move) { action(count++, move); });
    }
    return count;
  }

  static constexpr auto kMoves = [] {
    std::array<Move, for_each_move([](int /*index*/, const Move& /*move*/) {})> moves{};
    for_each_move([&](int index, const Move& move) { moves[index] = move; });
    return moves;
  }();

  std::array<Ints, kFirsts.back()> numbers_;
};

}  // namespace nybble::formats
