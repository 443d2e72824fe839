#pragma once

#include <optional>
#include <span>

#include "audio/audio_source.h"

namespace nybble {

/// Up to 30 seconds of a stream.
struct Clip {
  int64_t start = 0;  ///< In samples.
  std::vector<float> samples;
};

/// Whether the sound is too faint or too steady to hold speech, as hiss and hum are.
bool is_speechless(std::span<const float> samples);

/// Cuts a stream into clips at its pauses, and leaves out silence. It holds little more than one clip.
class PauseCutter {
 public:
  explicit PauseCutter(std::unique_ptr<AudioSource> source) : source_(std::move(source)) {}

  /// Nothing at the end of the stream.
  std::optional<Clip> next();
  /// The samples that have been cut off so far.
  int64_t position() const { return position_; }
  double share_read() const { return source_->share_read(); }

 private:
  Clip take(int64_t count);

  std::unique_ptr<AudioSource> source_;
  std::vector<float> pending_;
  int64_t position_ = 0;
  bool has_more_ = true;
};

}  // namespace nybble
