#pragma once

#include <algorithm>
#include <optional>
#include <utility>

#include "text/detokenizer.h"

namespace nybble {

/// Turns a chat's reply into text. gpt-oss writes one as several messages, each with a header that names its channel.
/// The headers are left out, and messages other than the final one are put between tags, as other models put theirs.
class ReplyReader {
 public:
  /// Unless `is_chat`, the tokens continue a text, and have no headers.
  ReplyReader(const Tokenizer& tokenizer, bool is_chat);

  /// The text that this token completes, which may be none.
  std::string push(Token token);
  std::string finish() { return detokenizer_.finish() + std::exchange(closing_, {}); }

  /// The part of the whole text that goes back into the conversation.
  [[nodiscard]] std::string_view answer(std::string_view text) const {
    return text.substr(std::min(answer_start_, text.size()));
  }

 private:
  std::string open_message();

  Detokenizer detokenizer_;
  Token message_ = kNoToken;
  Token end_ = kNoToken;
  std::optional<std::string> header_;  ///< While it is being read.
  std::string closing_;
  size_t shown_ = 0;
  size_t answer_start_ = 0;
};

}  // namespace nybble
