#pragma once

#include "text/tokenizer.h"

namespace nybble {

/// Whisper's special tokens. Their places follow from the size of the vocabulary, whatever a file calls them.
struct SpeechTokens {
  /// Throws unless the vocabulary has one of Whisper's sizes.
  explicit SpeechTokens(const Tokenizer& tokenizer);

  /// Throws, with the choices, for a code that the model lacks.
  Token language(std::string_view code) const;
  std::string_view code_of(Token language) const;
  Token first_language() const { return start + 1; }
  bool is_text(Token token) const { return token < end; }
  bool is_time(Token token) const { return token >= first_time; }

  bool is_multilingual;
  Token end;
  Token start = end + 1;
  Token first_time;  ///< It and those after it stand for the encoder's frames.
  Token no_times = first_time - 1;
  Token no_speech = first_time - 2;
  Token previous = first_time - 3;
  Token transcribe = first_time - 5;
  Token translate = first_time - 6;  ///< It follows the last language.
  std::vector<Token> unspoken;       ///< Brackets, notes and the like, with which subtitles describe sounds.
};

}  // namespace nybble
