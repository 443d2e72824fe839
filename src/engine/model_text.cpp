#include "engine/model_text.h"

#include "text/vocabulary_gguf.h"

namespace nybble {

bool ModelText::has_vocabulary() const { return nybble::has_vocabulary(metadata_); }
bool ModelText::has_chat_template() { return has_vocabulary() && !tokenizer().vocabulary().chat_template.empty(); }

const Tokenizer& ModelText::tokenizer() {
  if (!tokenizer_) {
    require(has_vocabulary(), "{} has no vocabulary, so it takes only token ids", metadata_.source());
    Vocabulary vocabulary = read_vocabulary(metadata_);
    with_context(metadata_.source(), [&] { tokenizer_.emplace(std::move(vocabulary)); });
  }
  return *tokenizer_;
}

const ChatTemplate& ModelText::chat_template() {
  if (!chat_template_) {
    const Tokenizer& words = tokenizer();
    require(has_chat_template(), "{} has no chat template, so it can only continue a text", metadata_.source());
    with_context(metadata_.source(), [&] { chat_template_.emplace(words, words.vocabulary().chat_template); });
  }
  return *chat_template_;
}

}  // namespace nybble
