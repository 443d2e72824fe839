#include <algorithm>
#include <cmath>

#include "base/fail.h"
#include "files/json.h"
#include "nybble/transcribe.h"
#include "text/utf8.h"

namespace nybble {
namespace {

/// A blank line would end a subtitle, and other control characters could command a terminal.
std::string as_one_line(std::string_view text) {
  std::string line(skip_trailing_space(skip_leading_space(text)));
  std::ranges::replace_if(line, [](unsigned char byte) { return byte < ' '; }, ' ');
  return line;
}

std::string cue_times(const Segment& segment, char point) {
  const auto clock = [&](double seconds) {
    const int64_t ms = std::llround(seconds * 1000);
    return fmt::format("{:02}:{:02}:{:02}{}{:03}", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60, point, ms % 1000);
  };
  return clock(segment.start) + " --> " + clock(segment.end);
}

std::string vtt_escaped(std::string_view text) {
  std::string escaped;
  for (const char letter : text)
    escaped += letter == '&' ? "&amp;" : letter == '<' ? "&lt;" : letter == '>' ? "&gt;" : std::string(1, letter);
  return escaped;
}

std::string timed_json(double start, double end, std::string_view text) {
  return fmt::format(R"("start": {:.3f}, "end": {:.3f}, "text": {})", start, end, json_string(as_one_line(text)));
}

}  // namespace

std::string to_text(const Transcript& transcript) {
  std::string text;
  for (const Segment& segment : transcript.segments) text += as_one_line(segment.text) + '\n';
  return text;
}

std::string to_srt(const Transcript& transcript) {
  std::string text;
  for (int number = 1; const Segment& segment : transcript.segments)
    text += fmt::format("{}\n{}\n{}\n\n", number++, cue_times(segment, ','), as_one_line(segment.text));
  return text;
}

std::string to_vtt(const Transcript& transcript) {
  std::string text = "WEBVTT\n\n";
  for (const Segment& segment : transcript.segments)
    text += fmt::format("{}\n{}\n\n", cue_times(segment, '.'), vtt_escaped(as_one_line(segment.text)));
  return text;
}

std::string to_json(const Transcript& transcript, std::string_view file) {
  std::string text;
  std::string segments;
  for (const Segment& segment : transcript.segments) {
    std::string words;
    for (const Word& word : segment.words)
      words += fmt::format("{}{{{}}}", words.empty() ? "" : ", ", timed_json(word.start, word.end, word.text));
    segments +=
        fmt::format("{}{{{}{}}}", segments.empty() ? "" : ", ", timed_json(segment.start, segment.end, segment.text),
                    words.empty() ? "" : R"(, "words": [)" + words + ']');
    text += segment.text;
  }
  return fmt::format(R"({{"file": {}, "language": {}, "duration": {:.3f}, "text": {}, "segments": [{}]}})",
                     json_string(file), transcript.language.empty() ? "null" : json_string(transcript.language),
                     transcript.duration, json_string(as_one_line(text)), segments) +
         '\n';
}

}  // namespace nybble
