#pragma once

#include <cstddef>
#include <cstdint>

namespace nybble::cpu {

/// A result this large would not stay in the caches anyway, and is better written past them.
inline constexpr int64_t kLeastStreamed = 32 << 20;

struct MoveKernels {
  /// A matrix with contiguous rows, whose elements take two or four bytes.
  struct Matrix {
    const void* data;
    int64_t rows;
    int64_t columns;
    int64_t stride;  ///< In bytes.
    int element_bytes = sizeof(float);
  };
  /// Writes each column of `from` as a row of `to`.
  void (*transpose)(const Matrix& from, void* to, int64_t to_stride);

  /// Copies past the caches, which spares reading what is written over. Other threads see it after `finish_streams`.
  void (*stream)(const void* from, std::byte* to, int64_t bytes);
  /// The same for copies of a word. Where `to` or `bytes` is no multiple of four, the word's halves are equal.
  void (*stream_word)(uint32_t word, std::byte* to, int64_t bytes);
  void (*finish_streams)();

  /// The same bytes as `formats::round_blocks` gives for Q8_0, the commonest format of caches, in a quarter of the
  /// time.
  void (*round_to_bytes)(const float* weights, int64_t count, std::byte* blocks);
};

}  // namespace nybble::cpu
