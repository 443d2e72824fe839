// Speech to text, with Whisper.
#pragma once

#include <filesystem>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "nybble/model.h"

namespace nybble {

struct SpeechModel;

/// Times are seconds from the start of the recording. Texts are valid UTF-8.
struct Word {
  double start = 0;
  double end = 0;
  std::string text;
};

struct Segment {
  double start = 0;
  double end = 0;
  std::string text;         ///< With the space before it, if the language has spaces.
  std::vector<Word> words;  ///< If they were asked for.
};

struct Transcript {
  std::string language;  ///< A code, as "en". Empty if none was given and nothing was said.
  double duration = 0;
  std::vector<Segment> segments;
};

struct TranscribeOptions {
  std::string language;    ///< Empty to detect it, for each recording.
  bool translate = false;  ///< Into English.
  std::string prompt;      ///< Names and spellings to expect, or an example of the style.
  int beams = 1;
  bool fallback = true;  ///< Decodes again, at rising temperatures, what is unlikely or loops.
  bool word_timestamps = false;
  int batch = 8;      ///< The most windows of 30 seconds that are decoded at once.
  Progress progress;  ///< In hundredths of a recording.
};

/// A Whisper model on a device. Copies refer to the same one, and one thread uses it at a time.
class Transcriber {
 public:
  /// `name` is a GGUF file, one of whisper.cpp's, a Hugging Face folder or a Hugging Face id. Of the options,
  /// `context`, `sequences` and `step_tokens` do not apply.
  explicit Transcriber(const std::string& name, const ModelOptions& options = {});
  explicit Transcriber(const Checkpoint& checkpoint, const ModelOptions& options = {});

  const DeviceInfo& device() const;

  /// A sound or video file; "-" is standard input.
  Transcript transcribe(const std::filesystem::path& file, const TranscribeOptions& options = {}) const;

  /// Hears of each file in order, as soon as it is done. `error` is null unless the file could not be read.
  using Receiver = std::function<void(size_t file, const Transcript& transcript, const Error* error)>;
  /// Several files as one batch. One that cannot be read does not stop the others.
  void transcribe(std::span<const std::filesystem::path> files, const TranscribeOptions& options,
                  const Receiver& receive) const;

 private:
  std::shared_ptr<SpeechModel> model_;
};

std::string to_text(const Transcript& transcript);
std::string to_srt(const Transcript& transcript);
std::string to_vtt(const Transcript& transcript);
/// One line, which names `file`.
std::string to_json(const Transcript& transcript, std::string_view file);

}  // namespace nybble
