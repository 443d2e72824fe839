#include "nybble/transcribe.h"

#include <array>
#include <set>

#include "base/named.h"
#include "base/output_file.h"
#include "base/stopwatch.h"
#include "cli/commands.h"
#include "cli/console.h"
#include "cli/model_flags.h"
#include "cli/progress_bar.h"
#include "engine/checkpoint/checkpoint.h"

namespace nybble::cli {
namespace {

struct TranscriptFormat {
  std::string_view name;
  std::string (*write)(const Transcript& transcript, std::string_view file);
  bool can_be_joined;
};

constexpr auto kTranscriptFormats = std::to_array<TranscriptFormat>({
    {"txt", [](const Transcript& transcript, std::string_view) { return to_text(transcript); }, true},
    {"srt", [](const Transcript& transcript, std::string_view) { return to_srt(transcript); }, false},
    {"vtt", [](const Transcript& transcript, std::string_view) { return to_vtt(transcript); }, false},
    {"json", nybble::to_json, true},
});

struct TranscribeFlags {
  ModelFlags model;
  std::vector<std::string> files;
  TranscriptFormat format = kTranscriptFormats[0];
  std::optional<std::string> folder;
  TranscribeOptions options;
  bool no_fallback = false;
};

/// Empty for standard output.
std::vector<std::filesystem::path> transcript_paths(const TranscribeFlags& flags,
                                                    std::span<const std::filesystem::path> files) {
  if (!flags.folder && files.size() > 1 && !flags.format.can_be_joined)
    throw UsageError("subtitles of several files need --output-dir");
  std::vector<std::filesystem::path> paths;
  if (!flags.folder) return paths;
  std::set<std::filesystem::path> taken;
  for (const std::filesystem::path& file : files) {
    const std::string stem = file == "-" ? "stdin" : file.stem().native();
    paths.push_back(std::filesystem::path(*flags.folder) / fmt::format("{}.{}", stem, flags.format.name));
    if (!taken.insert(paths.back()).second)
      throw UsageError(fmt::format("two transcripts would be {}; rename a file", paths.back().native()));
    require_not_input(paths.back(), {&file, 1});
  }
  std::error_code error;
  std::filesystem::create_directories(*flags.folder, error);
  require(!error, "{}: cannot make the folder: {}", *flags.folder, error.message());
  return paths;
}

void transcribe_files(TranscribeFlags flags) {
  if (flags.options.word_timestamps && flags.format.name != "json")
    throw UsageError("--word-timestamps needs --format json");
  if (flags.options.language == "auto") flags.options.language.clear();
  flags.options.fallback = !flags.no_fallback;
  const std::vector<std::filesystem::path> files(flags.files.begin(), flags.files.end());
  const std::vector<std::filesystem::path> outputs = transcript_paths(flags, files);
  ProgressBar loading;
  const Transcriber transcriber(flags.model.open(), flags.model.loading_options(loading.callback()));

  ProgressBar bar(ProgressBar::Unit::kItems);
  flags.options.progress = bar.callback();
  flags.options.progress("Transcribing", 0, 100 * std::ssize(files));
  const Stopwatch stopwatch;
  double heard = 0;
  bool has_failed = false;
  transcriber.transcribe(files, flags.options, [&](size_t file, const Transcript& transcript, const Error* error) {
    has_failed |= error != nullptr;
    if (error != nullptr) return note("nybble: {}", error->what());
    heard += transcript.duration;
    const std::string text = flags.format.write(transcript, flags.files[file]);
    if (outputs.empty()) {
      if (can_redraw()) std::fputs(kClearLine, stderr);
      if (files.size() > 1 && flags.format.name == "txt") print("==> {} <==\n", printable(flags.files[file]));
      return write_output(text);
    }
    OutputFile output(outputs[file]);
    output.write(text);
    output.commit();
  });
  if (has_failed) throw AlreadyReported();
  note("{:.1f} s of sound in {:.2f} s; on {}", heard, stopwatch.seconds(), transcriber.device().name);
}

}  // namespace

Command transcribe_command() {
  const auto flags = std::make_shared<TranscribeFlags>();
  const FlagParser format = [format = &flags->format](const std::string& name) {
    *format = find_named(kTranscriptFormats, name, "the format");
  };
  TranscribeOptions& options = flags->options;
  std::vector<Flag> all = flags->model.flags({
      {"AUDIO", &flags->files, "Sound or video files, or - for standard input", true},
      {"--format", format, "txt (the default), srt, vtt or json"},
      {"-o,--output-dir", &flags->folder, "Write a file for each input into this folder"},
      {"-l,--language", &options.language, "The spoken language, as en or de; by default it is detected"},
      {"-tr,--translate", &options.translate, "Translate into English"},
      {"--prompt", &options.prompt, "Names and spellings to expect, or an example of the style"},
      {"-bs,--beam-size", &options.beams, "How many readings to keep in a beam search; 1 is greedy", false, 1, 64},
      {"-nf,--no-fallback", &flags->no_fallback, "Do not decode again what is unlikely or loops"},
      {"--word-timestamps", &options.word_timestamps, "Time each word, in json"},
      {"--batch", &options.batch, "How many windows of 30 seconds to decode at once (8)", false, 1, 256},
  });
  // Whisper's context and steps are fixed.
  std::erase_if(all,
                [](const Flag& flag) { return flag.names.ends_with("--context") || flag.names.ends_with("--step"); });
  return {.name = "transcribe", .summary = "Turn speech into text or subtitles", .flags = all, .run = [flags] {
            transcribe_files(*flags);
          }};
}

}  // namespace nybble::cli
