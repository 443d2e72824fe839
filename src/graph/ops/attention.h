#pragma once

#include "graph/operation.h"
#include "nybble/operations/attention.h"

namespace nybble {

/// The scale is always set. Positions, sinks and the paging's tensors are contiguous, as is each row of the query, key,
/// value and mask. A position past the last key, or a sequence or page that does not exist, fails the run.
struct Attention : AttentionOptions {
  Tensor query;
  Tensor key;
  Tensor value;

  /// How many keys a token could see at most.
  int64_t most_keys() const { return paging ? paging->pages.shape()[-1] * paging->size : key.shape()[-3]; }

  static std::string name() { return "attention"; }
  std::vector<Tensor> inputs() const;
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
