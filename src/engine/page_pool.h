#pragma once

#include <cstdint>
#include <vector>

namespace nybble {

/// Hands out the pages of a cache, keeping each sequence's pages consecutive where it can.
class PagePool {
 public:
  /// In a list, stands for a page that has been given back.
  static constexpr int32_t kGone = -1;

  explicit PagePool(int64_t pages = 0) : is_free_(pages, true), free_(pages) {}

  int64_t size() const { return std::ssize(is_free_); }
  int64_t free() const { return free_; }

  /// Adds pages to a sequence's list until it has `count`. Enough must be free.
  void grow(std::vector<int32_t>& pages, int64_t count);
  /// Takes back all but the first `count`.
  void shrink(std::vector<int32_t>& pages, int64_t count);
  void take_back(int32_t& page);

 private:
  int32_t start_of_new_run(int64_t wanted) const;

  std::vector<bool> is_free_;
  int64_t free_;
};

}  // namespace nybble
