#pragma once

#include <optional>

#include "files/gguf_metadata.h"
#include "text/chat_template.h"

namespace nybble {

/// A model's tokenizer and chat template. Each is built when it is first needed, so that a model with one that is
/// missing or unsupported still works on token ids.
class ModelText {
 public:
  explicit ModelText(GgufMetadata metadata) : metadata_(std::move(metadata)) {}

  bool has_vocabulary() const;
  bool has_chat_template();
  const Tokenizer& tokenizer();
  const ChatTemplate& chat_template();

 private:
  GgufMetadata metadata_;
  std::optional<Tokenizer> tokenizer_;
  std::optional<ChatTemplate> chat_template_;
};

}  // namespace nybble
