#include "engine/cache_layout.h"

#include <algorithm>

namespace nybble {

CacheLayout::CacheLayout(std::vector<CacheNeed> needs, const CacheTypes& types)
    : needs_(std::move(needs)), types_(types) {
  for (const CacheNeed& need : needs_) {
    for (const Type type : {types.keys, types.values}) {
      require(is_float(type) || type == Type::Q8_0 || type == Type::Q4_0,
              "the cache cannot be {}; use F16, F32, BF16, Q8_0 or Q4_0", type);
      require(need.head_size % info(type).block_size == 0,
              "a {} cache needs a head size that is a multiple of {}, not {}; use F16", type, info(type).block_size,
              need.head_size);
      (need.window > 0 ? window_page_bytes_ : page_bytes_) += kPageSize * byte_size(type, need.key_width());
    }
    state_bytes_ += byte_size(Type::F32, need.recent_size + need.state_size);
    window_ = std::max(window_, need.window);
  }
}

CacheSize CacheLayout::size_for(int64_t context, int64_t sequences, int64_t step_tokens) const {
  const int64_t pages = pages_for(context) * sequences;
  // A sequence has a window at its end and one at its mark. Any stretch may begin within a page.
  const int64_t window_pages = sequences * (2 * (pages_for(window_ + kWindowSlack) + 1) + 1) + pages_for(step_tokens);
  // The first state stays empty, for sequences to start from.
  return {pages, window_ > 0 ? std::min(window_pages, pages) : 0, has_states() ? 1 + 2 * sequences : 0};
}

double CacheLayout::bytes(const CacheSize& size) const {
  return size.pages * page_bytes_ + size.window_pages * window_page_bytes_ + size.states * state_bytes_;
}

std::vector<LayerCache> CacheLayout::allocate(const Device& device, const CacheSize& size) const {
  std::vector<LayerCache> cache;
  for (const CacheNeed& need : needs_) {
    if (need.state_size > 0) {
      cache.push_back({.recent = device.zeros({size.states, need.recent_size}),
                       .state = device.zeros({size.states, need.state_size})});
    } else {
      const Shape table{(need.window > 0 ? size.window_pages : size.pages) * kPageSize, need.key_width()};
      cache.push_back({device.zeros(table, types_.keys), device.zeros(table, types_.values)});
    }
  }
  return cache;
}

}  // namespace nybble
