#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "nybble/type.h"

namespace nybble::cpu {

/// Moves a block format's bits between the layout of files and that of packed_block.h. The moves are listed once, from
/// the format's description, and each then serves all of a panel's rows at once.
class Repacker {
 public:
  static const Repacker& of(Type type);

  /// The bytes of one row's packed block.
  int block_bytes() const { return short_bytes_ + 4 * (words_ - 1); }

  /// Takes `rows` rows of `blocks` blocks, which lie `stride` bytes apart. The last one fills the panel up.
  void pack(const std::byte* from, int64_t stride, int rows, int64_t blocks, std::byte* panel, int panel_rows) const;
  void unpack(const std::byte* panel, int panel_rows, int row, int64_t blocks, std::byte* to) const;

 private:
  /// These bits of a packed word are a word of the file's block, rotated to the left.
  struct Move {
    int file_word;
    int packed_word;
    int rotation;
    uint32_t mask;
  };

  template <class F>
  Repacker(F format, Type type);
  void add(int file_bit, int packed_bit, bool is_flipped);

  Type type_;
  int file_bytes_;
  int short_bytes_;
  int words_;  ///< The first holds the short word at its end.
  std::vector<Move> moves_;
  std::vector<uint32_t> flips_;  ///< For each packed word.
};

}  // namespace nybble::cpu
