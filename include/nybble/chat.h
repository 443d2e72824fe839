#pragma once

#include <string>

namespace nybble {

/// One turn of a conversation.
struct Message {
  std::string role;     ///< "system", "developer", "user", "assistant" or "tool".
  std::string content;  ///< UTF-8. It is always read as text, even where it spells a special token.
};

}  // namespace nybble
