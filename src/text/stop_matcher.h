#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace nybble {

/// Ends streamed text before the first stop string to be completed, however the text is cut into chunks.
class StopMatcher {
 public:
  /// Throws if a stop string is empty or is not UTF-8.
  explicit StopMatcher(std::span<const std::string> stops);

  /// The text that can be shown now. What may be the beginning of a stop string is held back.
  std::string push(std::string_view chunk);

  /// What was held back, once the text has ended with no stop string.
  std::string finish();

  [[nodiscard]] bool stopped() const { return stopped_; }

 private:
  /// A Knuth-Morris-Pratt search.
  struct Search {
    std::string stop;
    std::vector<size_t> fallback;  ///< For each matched length, the next shorter one that also fits.
    size_t matched = 0;

    void advance(char byte);
  };

  std::vector<Search> searches_;
  std::string held_;
  bool stopped_ = false;
};

}  // namespace nybble
