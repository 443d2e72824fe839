#include "audio/ffmpeg.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>

#include "base/fail.h"

namespace nybble {
namespace {

// The file is its standard input, so no name can pass for an option or an address, and playlists reach no network.
constexpr auto kFfmpegCommand =
    std::to_array<const char*>({"ffmpeg", "-nostdin", "-v", "error", "-xerror", "-protocol_whitelist", "file", "-i",
                                "/dev/stdin", "-vn", "-c:a", "pcm_f32be", "-f", "au", "pipe:1", nullptr});

}  // namespace

OpenFile scratch_file() {
  std::string name = std::filesystem::temp_directory_path() / "nybble-XXXXXX";
  OpenFile file(mkostemp(name.data(), O_CLOEXEC), name);
  if (file.descriptor() < 0) fail_system(name, "create it");
  unlink(name.c_str());
  return file;
}

Ffmpeg::Ffmpeg(const OpenFile& input) {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) fail_system("ffmpeg", "start it");
  for (const int end : ends) fcntl(end, F_SETFD, FD_CLOEXEC);
  output_ = OpenFile(ends[0], "ffmpeg");
  const OpenFile writing_end(ends[1], "ffmpeg");
  lseek(input.descriptor(), 0, SEEK_SET);

  posix_spawn_file_actions_t streams;
  posix_spawn_file_actions_init(&streams);
  posix_spawn_file_actions_adddup2(&streams, input.descriptor(), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&streams, writing_end.descriptor(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&streams, errors_.descriptor(), STDERR_FILENO);
  const int error =
      posix_spawnp(&process_, "ffmpeg", &streams, nullptr, const_cast<char* const*>(kFfmpegCommand.data()), environ);
  posix_spawn_file_actions_destroy(&streams);
  require(error != ENOENT,
          "it is damaged, or is not WAV, FLAC, MP3, Ogg or Opus; for M4A and video, install the ffmpeg program");
  require(error == 0, "cannot start ffmpeg: {}", std::strerror(error));
}

Ffmpeg::~Ffmpeg() {
  if (process_ == 0) return;
  kill(process_, SIGKILL);
  wait();
}

int Ffmpeg::wait() {
  int status = 0;
  while (waitpid(process_, &status, 0) < 0 && errno == EINTR) continue;
  process_ = 0;
  return status;
}

void Ffmpeg::finish() {
  output_ = OpenFile();
  if (process_ == 0 || wait() == 0) return;
  std::array<char, 200> start{};
  const ssize_t size = pread(errors_.descriptor(), start.data(), start.size(), 0);
  std::string_view words(start.data(), std::max<ssize_t>(size, 0));
  words = words.substr(0, words.find('\n'));
  if (constexpr std::string_view kInput = "/dev/stdin: "; words.starts_with(kInput)) words.remove_prefix(kInput.size());
  fail("it is damaged, or has no sound; ffmpeg says: {}", words);
}

}  // namespace nybble
