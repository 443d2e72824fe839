// Tokens that share one matrix of a stack.
#pragma once

#include <span>

#include "devices/cpu/machine.h"

namespace nybble::cpu {

/// Consecutive tokens of the inputs, few enough for one tile, that share a matrix.
struct Group {
  int64_t matrix;
  Range tokens;
};

/// The pairs of a token and one of its slots, sorted by their expert. It lives in scratch memory.
class ExpertGroups {
 public:
  static int64_t scratch_bytes(int64_t pairs, int64_t experts) {
    return padded((pairs + experts) * sizeof(int64_t) + pairs * sizeof(Group));
  }

  /// `ids` is [tokens, slots]. No group has more than `most_tokens`.
  ExpertGroups(const Operand& ids, int64_t experts, int64_t most_tokens, std::byte* scratch);

  /// In the order of their experts.
  std::span<const Group> groups() const { return groups_; }
  /// The pair that comes at a place in that order: token * slots + slot.
  int64_t pair_at(int64_t place) const { return order_[place]; }

 private:
  int64_t* order_;
  std::span<Group> groups_;
};

}  // namespace nybble::cpu
