#pragma once

#include "engine/speech/listener.h"

namespace nybble {

/// From the paper that introduced Whisper.
inline constexpr float kLikelyNoSpeech = 0.6F;
/// In frames. Hearing the rest of a clip again has to gain a second, or it might never end.
inline constexpr int kLeastGain = 50;

/// One reading of a window: runs of text between times.
struct Reading {
  std::vector<Token> tokens;
  double log_probability = 0;  ///< The mean over its tokens.
  bool loops = false;          ///< It began to repeat itself, and was cut back to the first time round.
  float no_speech = 0;         ///< The model's belief that nothing is said.
};

struct SearchRequest {
  int window;
  std::vector<Token> prefix;
  float temperature = 0;  ///< At zero it is a beam search, which with one beam is greedy.
  uint64_t seed = 0;
};

/// Decodes windows that the listener has heard, all in the same steps.
std::vector<Reading> search_readings(Listener& listener, const SpeechModel& model,
                                     std::span<const SearchRequest> requests);

float probability_of(Token token, std::span<const float> logits);

}  // namespace nybble
