// Recordings are cut at pauses into clips, which owe nothing to each other and so are decoded in batches.
#include "nybble/transcribe.h"

#include <algorithm>
#include <array>
#include <list>

#include "engine/checkpoint/quantized.h"
#include "engine/speech/search.h"
#include "engine/speech/segments.h"

namespace nybble {
namespace {

// These two are from the paper that introduced Whisper.
constexpr std::array kTemperatures{0.0F, 0.2F, 0.4F, 0.6F, 0.8F, 1.0F};
constexpr double kLeastLogProbability = -1;
constexpr int kMostBeams = 64;
constexpr int kMostWindows = 256;

bool is_unlikely(const Reading& reading) { return reading.log_probability < kLeastLogProbability; }
bool is_of_noise(const Reading& reading) {
  return reading.no_speech > kLikelyNoSpeech && (is_unlikely(reading) || reading.loops);
}

struct Recording {
  Transcript transcript;
  Token language = kNoToken;
  std::optional<Error> error;
};

struct ClipJob {
  size_t file;
  Clip clip;
  Token language = kNoToken;
  std::optional<std::vector<Segment>> segments;  ///< Once it is done.
};

TranscribeOptions checked_for(const SpeechModel& model, const TranscribeOptions& options) {
  require(options.beams >= 1 && options.beams <= kMostBeams, "there can be 1 to {} beams", kMostBeams);
  require(options.batch >= 1 && options.batch <= kMostWindows, "a batch has 1 to {} windows", kMostWindows);
  require(model.tokens.is_multilingual || !options.translate, "the model knows only English, so it cannot translate");
  return options;
}

class Transcription {
 public:
  Transcription(SpeechModel& model, std::span<const std::filesystem::path> files, const TranscribeOptions& options)
      : model_(model),
        tokens_(model.tokens),
        files_(files),
        options_(checked_for(model, options)),
        listener_(model, options.batch, options.beams),
        recordings_(files.size()) {
    if (!options.language.empty() || !tokens_.is_multilingual) {
      const Token language = tokens_.language(options.language.empty() ? "en" : options.language);
      for (Recording& recording : recordings_) recording.language = language;
    }
    const std::string_view prompt = skip_trailing_space(skip_leading_space(options.prompt));
    if (prompt.empty()) return;
    prompt_ = model.tokenizer.encode(' ' + std::string(prompt), {.add_special = false, .parse_special = false});
    const int64_t most = model.network.dimensions().context / 2 - 1;
    require(std::ssize(prompt_) <= most, "the prompt has {} tokens, but the model takes {}", prompt_.size(), most);
    prompt_.insert(prompt_.begin(), tokens_.previous);
  }

  void run(const Transcriber::Receiver& receive) {
    while (delivered_ < files_.size()) {
      const std::vector<Job> batch = next_batch();
      for (int window = 0; window < std::ssize(batch); ++window)
        listener_.listen(window, model_.spectrogram(batch[window]->clip.samples));
      settle_languages(batch);
      const std::vector<Reading> readings = read(batch);
      for (int window = 0; window < std::ssize(batch); ++window) finish(batch[window], window, readings[window]);
      deliver(receive);
    }
  }

 private:
  using Job = std::list<ClipJob>::iterator;

  std::vector<Job> next_batch() {
    std::vector<Job> batch;
    for (auto job = jobs_.begin(); job != jobs_.end(); ++job) {
      if (!job->segments) batch.push_back(job);
    }
    while (std::ssize(batch) < listener_.windows() && reading_ < files_.size()) {
      if (std::optional<Clip> clip = next_clip()) {
        batch.push_back(jobs_.insert(jobs_.end(), {reading_, std::move(*clip)}));
      } else {
        cutter_.reset();
        ++reading_;
      }
    }
    return batch;
  }

  /// Nothing if the file has ended, or has failed.
  std::optional<Clip> next_clip() {
    Recording& recording = recordings_[reading_];
    try {
      if (!cutter_) cutter_.emplace(open_audio(files_[reading_]));
      std::optional<Clip> clip = cutter_->next();
      recording.transcript.duration = static_cast<double>(cutter_->position()) / kSampleRate;
      return clip;
    } catch (const Error& error) {
      recording.error = error;
      return std::nullopt;
    }
  }

  /// A recording's language is that of its first clip with speech.
  void settle_languages(const std::vector<Job>& batch) {
    for (int window = 0; window < std::ssize(batch); ++window) {
      ClipJob& job = *batch[window];
      job.language = recordings_[job.file].language;
      if (job.language != kNoToken) continue;
      const Listener::Row start{tokens_.start, 0, window * listener_.beams()};
      listener_.restart(window);
      const std::span<const float> logits = listener_.step({&start, 1})[0];
      job.language = static_cast<Token>(
          std::max_element(&logits[tokens_.first_language()], &logits[tokens_.translate]) - logits.data());
      recordings_[job.file].transcript.language = tokens_.code_of(job.language);
      if (probability_of(tokens_.no_speech, logits) <= kLikelyNoSpeech) recordings_[job.file].language = job.language;
    }
  }

  std::vector<Token> task_of(const ClipJob& job) const {
    if (!tokens_.is_multilingual) return {tokens_.start};
    return {tokens_.start, job.language, options_.translate ? tokens_.translate : tokens_.transcribe};
  }

  /// The first good reading of each clip, or else the least bad.
  std::vector<Reading> read(const std::vector<Job>& batch) {
    std::vector<SearchRequest> requests;
    for (int window = 0; window < std::ssize(batch); ++window) {
      std::vector<Token> prefix = prompt_;
      std::ranges::copy(task_of(*batch[window]), std::back_inserter(prefix));
      requests.push_back(
          {.window = window, .prefix = prefix, .seed = static_cast<uint64_t>(batch[window]->clip.start)});
    }
    const auto merit = [](const Reading& reading) { return std::pair(!reading.loops, reading.log_probability); };
    std::vector<Reading> best(batch.size());
    for (const float temperature : std::span(kTemperatures).first(options_.fallback ? kTemperatures.size() : 1)) {
      for (SearchRequest& request : requests) {
        request.temperature = temperature;
        ++request.seed;
      }
      const std::vector<Reading> readings = search_readings(listener_, model_, requests);
      for (size_t i = 0; i < requests.size(); ++i) {
        Reading& kept = best[requests[i].window];
        if (temperature == 0 || merit(readings[i]) > merit(kept)) kept = readings[i];
      }
      std::erase_if(requests, [&](const SearchRequest& request) {
        const Reading& kept = best[request.window];
        return is_of_noise(kept) || (!kept.loops && !is_unlikely(kept));
      });
    }
    return best;
  }

  void finish(Job job, int window, const Reading& reading) {
    ClipSegments found(model_, job->clip, is_of_noise(reading) ? std::span<const Token>() : reading.tokens);
    if (options_.word_timestamps)
      found.add_words(listener_, window, task_of(*job), options_.translate ? "en" : tokens_.code_of(job->language));
    if (std::optional<Clip> rest = found.rest()) jobs_.insert(std::next(job), {job->file, std::move(*rest)});
    job->segments = std::move(found).segments();
    job->clip = {};
  }

  void deliver(const Transcriber::Receiver& receive) {
    for (; !jobs_.empty() && jobs_.front().segments; jobs_.pop_front()) {
      ClipJob& job = jobs_.front();
      std::ranges::move(*job.segments, std::back_inserter(recordings_[job.file].transcript.segments));
    }
    const size_t complete = jobs_.empty() ? reading_ : jobs_.front().file;
    for (; delivered_ < complete; ++delivered_) {
      Recording recording = std::move(recordings_[delivered_]);
      if (recording.language != kNoToken) recording.transcript.language = tokens_.code_of(recording.language);
      if (recording.error) recording.transcript = {};
      receive(delivered_, recording.transcript, recording.error ? &*recording.error : nullptr);
    }
    const double done = reading_ + (cutter_ ? cutter_->share_read() : 0);
    if (options_.progress)
      options_.progress("Transcribing", static_cast<int64_t>(100 * done), 100 * std::ssize(files_));
  }

  SpeechModel& model_;
  const SpeechTokens& tokens_;
  std::span<const std::filesystem::path> files_;
  TranscribeOptions options_;
  Listener listener_;
  std::vector<Token> prompt_;
  std::vector<Recording> recordings_;
  std::list<ClipJob> jobs_;  ///< In the order of their sound.
  std::optional<PauseCutter> cutter_;
  size_t reading_ = 0;
  size_t delivered_ = 0;
};

}  // namespace

Transcriber::Transcriber(const std::string& name, const ModelOptions& options)
    : Transcriber(open_checkpoint(name, options.log, options.progress), options) {}

Transcriber::Transcriber(const Checkpoint& checkpoint, const ModelOptions& options)
    : model_(std::make_shared<SpeechModel>(
          options.quantize.empty() ? checkpoint : quantized(checkpoint, formats::Mix(options.quantize)), options)) {}

const DeviceInfo& Transcriber::device() const { return model_->device.info(); }

void Transcriber::transcribe(std::span<const std::filesystem::path> files, const TranscribeOptions& options,
                             const Receiver& receive) const {
  Transcription(*model_, files, options).run(receive);
}

Transcript Transcriber::transcribe(const std::filesystem::path& file, const TranscribeOptions& options) const {
  Transcript result;
  transcribe({&file, 1}, options, [&](size_t /*file*/, const Transcript& transcript, const Error* error) {
    if (error != nullptr) throw Error(*error);
    result = transcript;
  });
  return result;
}

}  // namespace nybble
