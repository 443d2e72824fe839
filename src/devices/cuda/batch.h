// Products of packed weights with groups of up to 64 tokens: batches of sequences, short prompts and experts.
#pragma once

#include "devices/cuda/stages.h"

namespace nybble::cuda {

/// Consecutive entries of a list of tokens, which all use one matrix of a stack.
struct Group {
  int matrix;
  int first;
  int count;  ///< Zero for a group that is not needed.
};

struct Batch {
  static constexpr int kMostMatrices = 2 * Projection::kMaxBranches;

  struct Part {
    Matrix matrix;
    int64_t rows = 0;  ///< Of one matrix of the stack.
    int64_t first_column = 0;
    int first_block = 0;
  };

  Halves x;
  std::array<Part, kMostMatrices> parts;
  int part_count = 0;
  Products out;
  int64_t tokens = 0;  ///< The rows of `out`.
  int group_size = 0;
  int group_count = 0;

  // For experts. Without them, the groups take the tokens in turn.
  const Group* groups = nullptr;
  const int* order = nullptr;  ///< The list of tokens.
  int tokens_an_input = 1;     ///< How many consecutive tokens share a row of `x`.

  /// Appends a matrix, whose products follow the others' in `out`.
  void add(const Matrix& matrix, int64_t rows);
  /// Chooses the group size: at most `wanted`, and what fits shared memory.
  void choose_group_size(const Context& context, int64_t wanted);
  int row_blocks() const;
};

void run_batch(const Context& context, const Batch& batch);

}  // namespace nybble::cuda
