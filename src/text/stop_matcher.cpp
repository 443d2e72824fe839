#include "text/stop_matcher.h"

#include <algorithm>
#include <utility>

#include "base/fail.h"
#include "text/utf8.h"

namespace nybble {

void StopMatcher::Search::advance(char byte) {
  while (matched > 0 && stop[matched] != byte) matched = fallback[matched];
  if (stop[matched] == byte) ++matched;
}

StopMatcher::StopMatcher(std::span<const std::string> stops) {
  for (const std::string& stop : stops) {
    require(!stop.empty(), "a stop string is empty; give it some text or leave it out");
    require(valid_utf8_length(stop) == stop.size(), "a stop string is not valid UTF-8");
    Search search{.stop = stop, .fallback = {0, 0}};
    for (const char byte : std::string_view(stop).substr(1)) {
      search.advance(byte);
      search.fallback.push_back(search.matched);
    }
    search.matched = 0;
    searches_.push_back(std::move(search));
  }
}

std::string StopMatcher::push(std::string_view chunk) {
  if (stopped_) return {};
  for (const char byte : chunk) {
    held_ += byte;
    size_t completed = 0;
    for (Search& search : searches_) {
      search.advance(byte);
      if (search.matched == search.stop.size()) completed = std::max(completed, search.matched);
    }
    if (completed > 0) {
      stopped_ = true;
      held_.resize(held_.size() - completed);
      return finish();
    }
  }
  size_t undecided = 0;
  for (const Search& search : searches_) undecided = std::max(undecided, search.matched);
  std::string shown = held_.substr(0, held_.size() - undecided);
  held_.erase(0, shown.size());
  return shown;
}

std::string StopMatcher::finish() {
  for (Search& search : searches_) search.matched = 0;
  return std::exchange(held_, {});
}

}  // namespace nybble
