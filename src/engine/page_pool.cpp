#include "engine/page_pool.h"

#include <algorithm>
#include <utility>

namespace nybble {

void PagePool::grow(std::vector<int32_t>& pages, int64_t count) {
  while (std::ssize(pages) < count) {
    const bool can_continue = !pages.empty() && pages.back() + 1 < size() && is_free_[pages.back() + 1];
    pages.push_back(can_continue ? pages.back() + 1 : start_of_new_run(count - std::ssize(pages)));
    is_free_[pages.back()] = false;
    --free_;
  }
}

void PagePool::shrink(std::vector<int32_t>& pages, int64_t count) {
  for (; std::ssize(pages) > count; pages.pop_back()) take_back(pages.back());
}

void PagePool::take_back(int32_t& page) {
  if (page == kGone) return;
  is_free_[std::exchange(page, kGone)] = true;
  ++free_;
}

// Starts halfway along the longest gap, so that the sequence just before it has room to grow too.
int32_t PagePool::start_of_new_run(int64_t wanted) const {
  int64_t begin = 0;
  int64_t longest = 0;
  for (int64_t page = 0, length = 0; page < size(); ++page) {
    length = is_free_[page] ? length + 1 : 0;
    if (length <= longest) continue;
    longest = length;
    begin = page + 1 - length;
  }
  return static_cast<int32_t>(begin == 0 ? 0 : begin + std::clamp<int64_t>(longest - wanted, 0, longest / 2));
}

}  // namespace nybble
