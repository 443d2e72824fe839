#include "text/reply_reader.h"

#include "text/tokenizer_json.h"

namespace nybble {

ReplyReader::ReplyReader(const Tokenizer& tokenizer, bool is_chat) : detokenizer_(tokenizer, is_chat) {
  const Vocabulary& vocabulary = tokenizer.vocabulary();
  if (!is_chat || vocabulary.chat_template.find("<|channel|>") == std::string::npos) return;
  message_ = find_token(vocabulary, "<|message|>");
  if (message_ == kNoToken) return;
  end_ = find_token(vocabulary, "<|end|>");
  header_.emplace();
}

std::string ReplyReader::push(Token token) {
  std::string text = detokenizer_.push(token);
  if (header_) {
    *header_ += text;
    text = token == message_ ? open_message() : "";
  } else if (token == end_) {
    text += std::exchange(closing_, {}) + '\n';
    header_.emplace();
  }
  shown_ += text.size();
  return text;
}

std::string ReplyReader::open_message() {
  constexpr std::string_view kRecipient = "to=";
  const std::string header = *std::exchange(header_, std::nullopt);
  answer_start_ = shown_;
  if (const size_t to = header.find(kRecipient); to != std::string::npos) {
    closing_ = "</call>";
    return "<call " + header.substr(to, header.find(' ', to) - to) + '>';
  }
  if (header.find("analysis") == std::string::npos) return {};
  closing_ = "</think>";
  return "<think>";
}

}  // namespace nybble
