#pragma once

#include "audio/pauses.h"
#include "engine/speech/listener.h"
#include "nybble/transcribe.h"

namespace nybble {

/// The segments of a clip, from the tokens that were read in it.
class ClipSegments {
 public:
  ClipSegments(const SpeechModel& model, const Clip& clip, std::span<const Token> reading);

  /// Times the words. The listener's `window` still holds the clip, and `task` is the prefix without a prompt.
  void add_words(Listener& listener, int window, const std::vector<Token>& task, std::string_view language);

  std::vector<Segment> segments() && { return std::move(segments_); }
  /// What the model left unfinished, which has to be heard again.
  std::optional<Clip> rest() const;

 private:
  void add(int64_t start, int64_t end, std::span<const Token> text);
  double seconds(int64_t frame) const;

  const SpeechModel& model_;
  const Clip& clip_;
  int64_t frames_;
  int64_t frames_done_ = frames_;
  std::vector<Segment> segments_;
  std::vector<std::span<const Token>> texts_;
};

}  // namespace nybble
