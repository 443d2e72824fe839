#pragma once

#include <string>

namespace nybble {

/// One turn of a conversation.
struct Message {
  std::string role;     ///< "system", "developer", "user", "assistant" or "tool".
  std::string content;  ///< UTF-8. It is always read as text, even where it spells a special token.
  std::string fields;   ///< If not empty, a JSON object with more, such as "tool_calls" or "reasoning_content".
};

}  // namespace nybble
