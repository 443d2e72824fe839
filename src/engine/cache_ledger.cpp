#include "engine/cache_ledger.h"

#include <algorithm>
#include <utility>

namespace nybble {
namespace {

constexpr std::string_view kMakeRoom = "end a sequence, or load the model with room for more";

}  // namespace

CacheLedger::CacheLedger(const CacheLayout& layout, const CacheSize& size)
    : window_(layout.window()), has_states_(layout.has_states()), pages_(size.pages), window_pages_(size.window_pages) {
  for (auto state = static_cast<int32_t>(size.states - 1); state > Holding::kEmptyState; --state)
    free_states_.push_back(state);
}

void CacheLedger::require_room(std::span<const Growth> step) const {
  int64_t pages = 0;
  int64_t states = 0;
  for (const auto& [holding, tokens] : step) {
    pages += pages_for(holding->size + tokens) - std::ssize(holding->pages);
    states += needs_state(*holding) ? 1 : 0;
  }
  const PagePool& pool = window_ > 0 && window_pages_.free() < pages_.free() ? window_pages_ : pages_;
  require(pages <= pool.free(), "the cache is full: this step needs room for {} more tokens, and {} of {} are free; {}",
          pages * kPageSize, pool.free() * kPageSize, pool.size() * kPageSize, kMakeRoom);
  require(states <= std::ssize(free_states_), "the cache is full: this step needs {} more states, and {} are free; {}",
          states, free_states_.size(), kMakeRoom);
}

void CacheLedger::reserve(const Growth& growth) {
  Holding& holding = *growth.holding;
  const int64_t count = pages_for(holding.size + growth.tokens);
  pages_.grow(holding.pages, count);
  if (window_ > 0) window_pages_.grow(holding.window_pages, count);
  if (!needs_state(holding)) return;
  holding.state = free_states_.back();
  free_states_.pop_back();
}

void CacheLedger::commit(const Growth& growth) {
  growth.holding->size += growth.tokens;
  drop_passed_pages(*growth.holding);
}

void CacheLedger::mark(Holding& holding) {
  move_mark(holding, holding.size, holding.state);
  drop_passed_pages(holding);
}

void CacheLedger::rewind(Holding& holding, int64_t size) {
  if (size >= holding.size) return;
  if (size < holding.mark) move_mark(holding, 0, Holding::kEmptyState);
  go_back(holding, can_resume(holding, size) ? size : holding.mark);
}

/// The first page that the token after `size` others sees.
int64_t CacheLedger::first_window_page(int64_t size) const {
  return std::max<int64_t>(size + 1 - window_, 0) / kPageSize;
}

bool CacheLedger::can_resume(const Holding& holding, int64_t size) const {
  if (has_states_) return false;
  if (window_ == 0) return true;
  const auto pages = holding.window_pages.begin();
  return std::count(pages + first_window_page(size), pages + pages_for(size), PagePool::kGone) == 0;
}

/// With states, `size` is the mark.
void CacheLedger::go_back(Holding& holding, int64_t size) {
  holding.size = size;
  pages_.shrink(holding.pages, pages_for(size));
  window_pages_.shrink(holding.window_pages, pages_for(size));
  if (holding.state != holding.marked_state) free_states_.push_back(std::exchange(holding.state, holding.marked_state));
}

void CacheLedger::move_mark(Holding& holding, int64_t mark, int32_t state) {
  const int32_t old = std::exchange(holding.marked_state, state);
  if (old != Holding::kEmptyState && old != holding.state) free_states_.push_back(old);
  holding.mark = mark;
}

void CacheLedger::drop_passed_pages(Holding& holding) {
  if (window_ == 0) return;
  const int64_t first_marked = first_window_page(holding.mark - kWindowSlack);
  for (int64_t page = 0; page < first_window_page(holding.size - kWindowSlack); ++page) {
    if (page < first_marked || page >= pages_for(holding.mark)) window_pages_.take_back(holding.window_pages[page]);
  }
}

}  // namespace nybble
