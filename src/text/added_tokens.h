#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "text/utf8.h"
#include "text/vocabulary.h"

namespace nybble {

/// Finds the tokens that are matched by their text before any merging: control, unknown and user-defined ones.
class AddedTokens {
 public:
  struct Match {
    ByteRange range;  ///< Includes the white space that the token swallows.
    Token token = kNoToken;
  };

  /// The vocabulary must outlive this.
  explicit AddedTokens(const Vocabulary& vocabulary);

  /// Leftmost matches first, and of those the longest. Only user-defined tokens may overlap a `plain` range.
  [[nodiscard]] std::vector<Match> find_all(std::string_view text, std::span<const ByteRange> plain) const;

 private:
  struct Entry {
    std::string_view text;
    Token token;
    bool is_special;
    bool absorbs_before;
    bool absorbs_after;
  };

  [[nodiscard]] const Entry* longest_at_start(std::string_view text, size_t trusted_length) const;

  std::vector<Entry> entries_;  ///< Sorted by text, so that those with one beginning lie together.
};

}  // namespace nybble
