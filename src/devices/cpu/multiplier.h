// The cache blocking that every product shares.
#pragma once

#include "devices/cpu/packing.h"

namespace nybble::cpu {

/// Tokens in the form that a type's products take, slab by slab: floats, or a TokenSlab each.
struct Inputs {
  std::byte* data = nullptr;
  int64_t tokens = 0;
};

/// Some rows of a matrix, for some tokens: what one task computes.
struct Tile {
  Range rows;
  Range tokens;
};

/// A tile's results, a token at a time.
struct Results {
  float* first;
  int64_t stride;

  float* operator[](int64_t token) const { return first + token * stride; }
};

/// Multiplies tokens by the rows of matrices that have one type and width, in either layout.
class Multiplier {
 public:
  Multiplier(const Machine& machine, Type type, int64_t width);

  int panel_rows() const { return packing_.panel_rows(); }

  /// The tokens in each tile, when there are so many in all.
  static int64_t tile_tokens(int64_t tokens);
  /// The most rows that such a tile should have: whole panels.
  int64_t most_rows(int64_t tile_tokens) const;
  /// The fewest that are worth a task.
  int64_t least_rows(int64_t tile_tokens) const;
  /// Between those two, the rows that cut a matrix into about so many parts.
  int64_t tile_rows(int64_t rows, int64_t tile_tokens, int64_t parts) const;

  int64_t input_bytes(int64_t tokens) const { return padded(ceil_div(width_, kSlab) * tokens * token_bytes_); }
  bool takes_same_inputs(const Multiplier& other) const {
    return kernel_.recipe == other.kernel_.recipe && token_bytes_ == other.token_bytes_;
  }
  void set_token(const Inputs& inputs, int64_t token, const float* x) const;
  void copy_token(const Inputs& from, int64_t token, const Inputs& to, int64_t place) const;

  int64_t scratch_bytes(int64_t rows, int64_t tokens) const;
  /// The results lie in `scratch`. Rows are counted through all the matrices of a contiguous stack. Each of
  /// `wanted` has floats for the tile's rows and tokens, which are fetched during one of the last slabs.
  Results multiply(const Operand& matrix, const Inputs& inputs, const Tile& tile, std::byte* scratch,
                   std::span<const Ahead> wanted = {}) const;
  /// The same, for the rows of one matrix of a stack.
  Results multiply_one(Operand stack, int64_t matrix, const Inputs& inputs, Tile tile, std::byte* scratch) const;

 private:
  /// A slab of one panel.
  struct Slab {
    const std::byte* data;
    int64_t stride;  ///< For floats, from one column to the next.
  };

  std::byte* input_at(const Inputs& inputs, int64_t slab, int64_t token) const {
    return inputs.data + (slab * inputs.tokens + token) * token_bytes_;
  }
  int64_t results_stride(int64_t rows) const;
  Slab pack_slab(const Operand& matrix, int64_t panel, Range columns, std::byte* scratch) const;

  const Machine* machine_;
  Type type_;
  int64_t width_;
  Packing packing_;
  FormatKernel kernel_;  ///< Empty for floats.
  int64_t token_bytes_;  ///< In one slab.
};

}  // namespace nybble::cpu
