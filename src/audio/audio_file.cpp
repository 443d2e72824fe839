#include <fcntl.h>
#include <sndfile.h>
#include <soxr.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cmath>
#include <numeric>
#include <optional>

#include "audio/audio_source.h"
#include "audio/ffmpeg.h"
#include "base/context.h"

namespace nybble {
namespace {

constexpr int64_t kBlockSamples = 1 << 14;
constexpr int kLowestRate = 1000;
constexpr int kHighestRate = 1 << 22;
// Programs that stream a WAV file write about this much or more, for a length that they do not know yet.
constexpr uint32_t kUnknownLength = 0x7F000000;
// Full scale is 1. Some files of floats hold 32-bit integers' values, and their squares still fit.
constexpr float kLoudestSample = 1e10F;

/// Most formats need to seek, so a pipe is first copied to the disk.
OpenFile open_seekable(const std::filesystem::path& path) {
  OpenFile file =
      path == "-" ? OpenFile(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "standard input") : OpenFile(path, O_RDONLY);
  if (S_ISREG(file.status().st_mode)) return file;
  OpenFile copy = scratch_file();
  std::vector<std::byte> block(1 << 16);
  while (const ssize_t size = ::read(file.descriptor(), block.data(), block.size())) {
    if (size < 0 && errno != EINTR) fail_system(file.path(), "read it");
    if (size > 0) copy.write(std::span(block).first(size));
  }
  lseek(copy.descriptor(), 0, SEEK_SET);
  return copy;
}

class AudioFile : public AudioSource {
 public:
  explicit AudioFile(const std::filesystem::path& path)
      : name_(path == "-" ? "standard input" : path.native()), file_(open_seekable(path)) {
    with_context(name_, [&] { start(); });
  }

  bool read(std::vector<float>& samples) override {
    return with_context(name_, [&] {
      const std::span<const float> block = decode_block();
      if (block.empty()) require_whole();
      return resample(block, samples) || !block.empty();
    });
  }

  double share_read() const override {
    return ffmpeg_ ? 0 : std::min(1.0, static_cast<double>(frames_) / std::max<int64_t>(info_.frames, 1));
  }

 private:
  void start() {
    require(file_.status().st_size > 0, "it is empty");
    if (!open_decoder(file_)) {
      ffmpeg_.emplace(file_);
      if (!open_decoder(ffmpeg_->output())) ffmpeg_->finish();
      require(decoder_ != nullptr, "it has no sound that can be read");
    }
    require_declared_length();
    require(info_.samplerate >= kLowestRate && info_.samplerate <= kHighestRate,
            "its rate of {} samples a second is not that of sound; the file is damaged", info_.samplerate);
    block_.resize(std::max<int64_t>(kBlockSamples, info_.channels));
    if (info_.samplerate == kSampleRate) return;
    soxr_error_t error = nullptr;
    resampler_.reset(soxr_create(info_.samplerate, kSampleRate, 1, &error, nullptr, nullptr, nullptr));
    if (error != nullptr) fail("cannot resample it: {}", error);
  }

  /// libsndfile gets a descriptor of its own, since some versions close it on failure whatever they are told.
  bool open_decoder(const OpenFile& file) {
    info_ = {};
    decoder_.reset(sf_open_fd(fcntl(file.descriptor(), F_DUPFD_CLOEXEC, 0), SFM_READ, &info_, SF_TRUE));
    return decoder_ != nullptr;
  }

  /// libsndfile would read what is left of a WAV file without a word.
  void require_declared_length() const {
    SF_CHUNK_INFO chunk{.id = "data", .id_size = 4};
    const SF_CHUNK_ITERATOR* found = sf_get_chunk_iterator(decoder_.get(), &chunk);
    if (found == nullptr || sf_get_chunk_size(found, &chunk) != 0) return;
    const int64_t size = file_.status().st_size;
    require(chunk.datalen >= kUnknownLength || chunk.datalen < size,
            "it is cut short: it has {} bytes, but its header promises {} of sound", size, chunk.datalen);
  }

  void require_whole() {
    if (ffmpeg_) return ffmpeg_->finish();
    // Other formats may only estimate their length.
    const bool is_exact = (info_.format & SF_FORMAT_TYPEMASK) == SF_FORMAT_FLAC && info_.frames != SF_COUNT_MAX;
    require(!is_exact || frames_ >= info_.frames, "it is cut short: it has {} of {} samples", frames_, info_.frames);
  }

  /// The mean of the channels. Empty at the end.
  std::span<const float> decode_block() {
    const int channels = info_.channels;
    const int64_t count = sf_readf_float(decoder_.get(), block_.data(), std::ssize(block_) / channels);
    require(sf_error(decoder_.get()) == 0, "it is damaged after {:.1f} s: {}",
            static_cast<double>(frames_) / info_.samplerate, sf_strerror(decoder_.get()));
    frames_ += count;
    for (int64_t i = 0; i < count; ++i) {
      const float* frame = &block_[i * channels];
      block_[i] = std::accumulate(frame, frame + channels, 0.0F) / channels;
      require(std::abs(block_[i]) <= kLoudestSample, "it has a sample of {}; the file is damaged", block_[i]);
    }
    return std::span(block_).first(count);
  }

  /// An empty block drains the resampler. Tells whether anything came out.
  bool resample(std::span<const float> block, std::vector<float>& samples) const {
    const size_t before = samples.size();
    if (!resampler_) samples.insert(samples.end(), block.begin(), block.end());
    if (!resampler_) return !block.empty();
    const size_t room = kBlockSamples + block.size() * kSampleRate / info_.samplerate;
    samples.resize(before + room);
    size_t made = 0;
    const soxr_error_t error = soxr_process(resampler_.get(), block.empty() ? nullptr : block.data(), block.size(),
                                            nullptr, &samples[before], room, &made);
    if (error != nullptr) fail("cannot resample it: {}", error);
    samples.resize(before + made);
    return made > 0;
  }

  std::string name_;
  OpenFile file_;
  std::optional<Ffmpeg> ffmpeg_;
  SF_INFO info_{};
  std::unique_ptr<SNDFILE, int (*)(SNDFILE*)> decoder_{nullptr, sf_close};
  std::unique_ptr<soxr, void (*)(soxr_t)> resampler_{nullptr, soxr_delete};
  std::vector<float> block_;
  int64_t frames_ = 0;
};

}  // namespace

std::unique_ptr<AudioSource> open_audio(const std::filesystem::path& path) { return std::make_unique<AudioFile>(path); }

}  // namespace nybble
