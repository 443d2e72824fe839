#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

struct pcre2_real_code_8;

namespace nybble {

/// Cuts text into the words that merges stay within: each pattern in turn cuts at both ends of its matches.
class WordSplitter {
 public:
  using Visitor = std::function<void(std::string_view word)>;

  explicit WordSplitter(std::span<const std::string> patterns);

  /// `text` must be valid UTF-8.
  void split(std::string_view text, const Visitor& visit) const;

 private:
  class Pass;
  std::vector<std::shared_ptr<pcre2_real_code_8>> patterns_;
};

}  // namespace nybble
