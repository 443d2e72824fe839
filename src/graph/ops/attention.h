#pragma once

#include "graph/operation.h"
#include "nybble/operations/attention.h"

namespace nybble {

/// What no step of a plan changes, so that a device may read it early. Only the compiler knows.
struct Foresight {
  bool knows_keys = false;    ///< The positions, paging, mask and sinks.
  bool knows_caches = false;  ///< Also the keys and values, but for the rows that these contiguous indices name.
  Tensor fresh_keys;
  Tensor fresh_values;
};

/// The scale is always set. Positions, sinks and the paging's tensors are contiguous, as is each row of the query, key,
/// value and mask. A position past the last key, or a sequence or page that does not exist, fails the run.
struct Attention : AttentionOptions {
  Tensor query;
  Tensor key;
  Tensor value;
  Foresight foresight;

  /// How many keys a token could see at most.
  int64_t most_keys() const { return paging ? paging->pages.shape()[-1] * paging->size : key.shape()[-3]; }

  static std::string name() { return "attention"; }
  std::vector<Tensor> inputs() const;
  void define(const Memory& memory, const Operand& result) const;
};

}  // namespace nybble
