#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace nybble {

/// A hash table of indices into an array that holds the keys. Being one allocation, it fills several times faster than
/// std::unordered_map, which is most of what loading a tokenizer costs.
class IndexTable {
 public:
  static constexpr int32_t kMissing = -1;

  explicit IndexTable(size_t capacity) : slots_(std::bit_ceil((2 * capacity) + 1), kMissing) {}

  void insert(size_t hash, int32_t index) {
    slots_[probe(hash, [](int32_t) { return false; })] = index;
  }

  /// The index that `has_key` accepts, or kMissing.
  [[nodiscard]] int32_t find(size_t hash, const auto& has_key) const { return slots_[probe(hash, has_key)]; }

 private:
  [[nodiscard]] size_t probe(size_t hash, const auto& has_key) const {
    const size_t mask = slots_.size() - 1;
    size_t slot = hash & mask;
    while (slots_[slot] != kMissing && !has_key(slots_[slot])) slot = (slot + 1) & mask;
    return slot;
  }

  std::vector<int32_t> slots_;
};

}  // namespace nybble
