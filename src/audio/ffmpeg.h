#pragma once

#include <sys/types.h>

#include "base/open_file.h"

namespace nybble {

/// A file with no name, which goes when it is closed.
OpenFile scratch_file();

/// The ffmpeg program, turning the sound of a file into a stream in the AU format.
class Ffmpeg {
 public:
  explicit Ffmpeg(const OpenFile& input);
  Ffmpeg(const Ffmpeg&) = delete;
  Ffmpeg& operator=(const Ffmpeg&) = delete;
  ~Ffmpeg();

  const OpenFile& output() const { return output_; }
  /// Closes the stream and waits. Throws, with ffmpeg's words, if it failed.
  void finish();

 private:
  int wait();

  OpenFile output_;
  OpenFile errors_ = scratch_file();
  pid_t process_ = 0;
};

}  // namespace nybble
