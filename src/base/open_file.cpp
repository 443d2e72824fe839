#include "base/open_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <system_error>

#include "base/fail.h"

namespace nybble {

// macOS refuses a single write of 2 GiB or more.
constexpr size_t kLargestWrite = size_t{1} << 30;

void fail_system(const std::filesystem::path& path, std::string_view action) {
  const std::string reason = std::generic_category().message(errno);
  fail("{}: cannot {}: {}", path.native(), action, reason);
}

OpenFile::OpenFile(const std::filesystem::path& path, int flags) : path_(path) {
  descriptor_ = ::open(path.c_str(), flags | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail_system(path, "open it");
}

OpenFile& OpenFile::operator=(OpenFile&& other) noexcept {
  std::swap(descriptor_, other.descriptor_);
  std::swap(path_, other.path_);
  return *this;
}

OpenFile::~OpenFile() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

struct stat OpenFile::status() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_system(path_, "read it");
  return status;
}

void OpenFile::write(std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor_, bytes.data(), std::min(bytes.size(), kLargestWrite));
    if (count < 0 && errno != EINTR) fail_system(path_, "write it");
    if (count > 0) bytes = bytes.subspan(count);
  }
}

void OpenFile::sync() const {
  if (::fsync(descriptor_) != 0) fail_system(path_, "write it");
}

std::string read_file(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY);
  std::string text;
  text.reserve(file.status().st_size);
  std::array<char, 65536> piece{};
  while (const ssize_t count = ::read(file.descriptor(), piece.data(), piece.size())) {
    if (count < 0 && errno != EINTR) fail_system(path, "read it");
    if (count > 0) text.append(piece.data(), count);
  }
  return text;
}

}  // namespace nybble
