#include "base/output_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <random>

#include "base/fail.h"

namespace nybble {
namespace {

/// A file with no name in `folder`, or -1 where the system could not make one or could not name it later.
int open_unnamed([[maybe_unused]] const std::filesystem::path& folder) {
#ifdef O_TMPFILE
  if (::access("/proc/self/fd", X_OK) == 0) return ::open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#endif
  return -1;
}

void give_name(const OpenFile& file, const std::filesystem::path& name) {
  const std::string self = fmt::format("/proc/self/fd/{}", file.descriptor());
  if (::linkat(AT_FDCWD, self.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) != 0)
    fail_system(file.path(), "create it");
}

}  // namespace

void require_not_input(const std::filesystem::path& output, std::span<const std::filesystem::path> inputs) {
  std::error_code no_such_file;
  for (const std::filesystem::path& input : inputs)
    require(!std::filesystem::equivalent(input, output, no_such_file),
            "{}: this is the input; choose another name for the output", output.native());
}

std::filesystem::path temporary_name(const std::filesystem::path& path) {
  std::random_device random;
  return path.parent_path() / fmt::format(".nybble-{:08x}{:08x}.tmp", random(), random());
}

OutputFile::OutputFile(const std::filesystem::path& path) {
  require(path.has_filename(), "'{}' is not a name for an output file", path.native());
  struct stat old{};
  const bool exists = ::stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    file_ = OpenFile(path, O_WRONLY);
    return;
  }
  if (exists ? ::access(path.c_str(), W_OK) != 0 : errno != ENOENT) fail_system(path, "write it");

  target_ = exists ? std::filesystem::canonical(path) : std::filesystem::absolute(path);
  int descriptor = open_unnamed(target_.parent_path());
  if (descriptor < 0) {
    temporary_ = temporary_name(target_);
    descriptor = ::open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666);
  }
  if (descriptor < 0) fail_system(path, "create it");
  file_ = OpenFile(descriptor, path);
  if (exists) ::fchmod(descriptor, old.st_mode & 0777);
}

OutputFile::~OutputFile() {
  if (!temporary_.empty()) ::unlink(temporary_.c_str());
}

void OutputFile::commit() {
  if (target_.empty()) return;
  file_.sync();
  if (temporary_.empty()) {
    // A link cannot replace an older file, but a rename can.
    temporary_ = temporary_name(target_);
    give_name(file_, temporary_);
  }
  if (std::rename(temporary_.c_str(), target_.c_str()) != 0) fail_system(path(), "create it");
  temporary_.clear();
  target_.clear();
}

}  // namespace nybble
