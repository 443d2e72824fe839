#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <vector>

namespace nybble {

inline constexpr int64_t kSampleRate = 16000;

/// A stream of mono samples at kSampleRate.
class AudioSource {
 public:
  virtual ~AudioSource() = default;

  /// Appends the next samples, which may be none. False once it has given the last.
  virtual bool read(std::vector<float>& samples) = 0;
  /// From 0 to 1.
  virtual double share_read() const = 0;
};

/// A file or a pipe; "-" is standard input. What libsndfile cannot open goes through the ffmpeg program. This and
/// `read` throw, naming the file, if it is damaged.
std::unique_ptr<AudioSource> open_audio(const std::filesystem::path& path);

}  // namespace nybble
