#include "engine/speech/segments.h"

#include <algorithm>
#include <array>

#include "base/arithmetic.h"
#include "engine/speech/alignment.h"
#include "engine/speech/search.h"
#include "text/detokenizer.h"

namespace nybble {
namespace {

constexpr int64_t kSamplesInFrame = kWindowSamples / Whisper::kFrames;
// They are written without spaces, so each token counts as a word.
constexpr auto kUnspacedLanguages = std::to_array<std::string_view>({"zh", "ja", "th", "lo", "my", "yue"});

}  // namespace

ClipSegments::ClipSegments(const SpeechModel& model, const Clip& clip, std::span<const Token> reading)
    : model_(model), clip_(clip), frames_(ceil_div(std::ssize(clip.samples), kSamplesInFrame)) {
  const SpeechTokens& tokens = model.tokens;
  int64_t start = 0;
  int64_t closed = 0;
  size_t first = 0;
  bool is_open = false;
  for (size_t i = 0; i < reading.size(); ++i) {
    if (!tokens.is_time(reading[i])) continue;
    const int64_t time = reading[i] - tokens.first_time;
    is_open = i == first;
    if (!is_open) add(start, closed = time, reading.subspan(first, i - first));
    start = time;
    first = i + 1;
  }
  if (is_open && closed >= kLeastGain) {
    frames_done_ = std::min(closed, frames_);
  } else {
    add(start, frames_, reading.subspan(first));
  }
}

void ClipSegments::add(int64_t start, int64_t end, std::span<const Token> text) {
  std::string words = decode(model_.tokenizer, text);
  // What starts after the sound has ended is invented.
  if (start >= frames_ || skip_leading_space(words).empty()) return;
  segments_.push_back({seconds(start), seconds(end), std::move(words)});
  texts_.push_back(text);
}

double ClipSegments::seconds(int64_t frame) const {
  return static_cast<double>(clip_.start + std::min(frame * kSamplesInFrame, std::ssize(clip_.samples))) / kSampleRate;
}

std::optional<Clip> ClipSegments::rest() const {
  if (frames_done_ == frames_) return std::nullopt;
  const int64_t done = frames_done_ * kSamplesInFrame;
  Clip rest{clip_.start + done, {clip_.samples.begin() + done, clip_.samples.end()}};
  return is_speechless(rest.samples) ? std::nullopt : std::optional(std::move(rest));
}

void ClipSegments::add_words(Listener& listener, int window, const std::vector<Token>& task,
                             std::string_view language) {
  std::vector<Token> all;
  for (const std::span<const Token> text : texts_) all.insert(all.end(), text.begin(), text.end());
  if (all.empty()) return;
  const std::vector<int> starts =
      align_tokens(listener, model_.tokens, window, static_cast<int>(frames_done_), task, all);
  const bool is_unspaced = std::ranges::count(kUnspacedLanguages, language) > 0;
  for (size_t i = 0, at = 0; i < segments_.size(); ++i) {
    std::vector<Word>& words = segments_[i].words;
    Detokenizer detokenizer(model_.tokenizer, false);
    for (size_t begun = at; const Token token : texts_[i]) {
      const std::string piece = detokenizer.push(token);
      ++at;
      if (piece.empty()) continue;
      if (words.empty() || is_unspaced || piece.starts_with(' ')) words.push_back({seconds(starts[begun])});
      words.back().text += piece;
      words.back().end = seconds(starts[begun = at]);
    }
  }
}

}  // namespace nybble
