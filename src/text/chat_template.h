#pragma once

#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "nybble/chat.h"
#include "text/tokenizer.h"

namespace nybble {

namespace jinja {
class Template;
}

struct ChatOptions {
  bool add_generation_prompt = true;  ///< Ends the prompt where the assistant's reply begins.
  /// If not empty, a JSON object of more variables, such as "tools" or "enable_thinking". Its strings stay text too.
  std::string variables;
};

/// Lays out a conversation as the model was trained to see it. Copies are cheap; any thread may use one.
class ChatTemplate {
 public:
  /// `source` is usually `tokenizer.vocabulary().chat_template`. Throws if it is empty or does not parse.
  ChatTemplate(Tokenizer tokenizer, std::string_view source);

  /// The prompt's tokens. Only the template's own text can spell a control token, and the template places any BOS.
  [[nodiscard]] std::vector<Token> encode(std::span<const Message> messages, const ChatOptions& options = {}) const;

  /// The prompt as text, for a person to read.
  [[nodiscard]] std::string render(std::span<const Message> messages, const ChatOptions& options = {}) const;

 private:
  struct Prompt {
    std::string text;
    std::vector<ByteRange> from_messages;
  };

  [[nodiscard]] Prompt apply(std::span<const Message> messages, const ChatOptions& options) const;
  [[nodiscard]] std::vector<Message> adapt(std::span<const Message> messages) const;
  [[nodiscard]] bool keeps_instructions(std::vector<Message> messages) const;

  Tokenizer tokenizer_;
  std::shared_ptr<const jinja::Template> template_;
  bool knows_developer_;
};

}  // namespace nybble
