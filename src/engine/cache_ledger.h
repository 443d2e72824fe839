#pragma once

#include "engine/cache_layout.h"
#include "engine/page_pool.h"

namespace nybble {

/// One sequence's share of the cache.
struct Holding {
  static constexpr int32_t kEmptyState = 0;

  int64_t size = 0;  ///< The tokens that it stands for.
  std::vector<int32_t> pages;
  std::vector<int32_t> window_pages;  ///< As long as `pages`, with gaps where the window has passed.
  int32_t state = kEmptyState;
  int64_t mark = 0;  ///< A size that it can always go back to.
  int32_t marked_state = kEmptyState;
};

/// So many tokens more for a holding.
struct Growth {
  Holding* holding;
  int64_t tokens;
};

/// Knows which pages and states are whose.
class CacheLedger {
 public:
  CacheLedger() = default;
  CacheLedger(const CacheLayout& layout, const CacheSize& size);

  const PagePool& pages() const { return pages_; }
  const PagePool& window_pages() const { return window_pages_; }

  /// Throws unless all of them can be reserved.
  void require_room(std::span<const Growth> step) const;
  /// Takes the pages that a step will write, and a state if it must not overwrite the one that it starts from.
  void reserve(const Growth& growth);
  /// After the step, or in its place if it failed.
  void commit(const Growth& growth);
  void abandon(Holding& holding) { go_back(holding, has_states_ ? holding.mark : holding.size); }

  void mark(Holding& holding);
  /// Goes back to `size`. Where a window or a state no longer allows that, it goes to the mark, or to the start.
  void rewind(Holding& holding, int64_t size);

 private:
  bool needs_state(const Holding& holding) const { return has_states_ && holding.state == holding.marked_state; }
  int64_t first_window_page(int64_t size) const;
  bool can_resume(const Holding& holding, int64_t size) const;
  void go_back(Holding& holding, int64_t size);
  void move_mark(Holding& holding, int64_t mark, int32_t state);
  void drop_passed_pages(Holding& holding);

  int64_t window_ = 0;
  bool has_states_ = false;
  PagePool pages_;
  PagePool window_pages_;
  std::vector<int32_t> free_states_;
};

}  // namespace nybble
