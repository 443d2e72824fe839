#include "base/mapped_file.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>

#include "base/arithmetic.h"
#include "base/fail.h"
#include "base/open_file.h"

namespace nybble {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const OpenFile file(path, O_RDONLY | O_NONBLOCK);  // Opening a pipe would otherwise wait for its writer.
  const struct stat status = file.status();
  require(!S_ISDIR(status.st_mode), "{}: this is a folder; name a file", path.native());
  require(S_ISREG(status.st_mode), "{}: a pipe or a device cannot be mapped; save it as a file first", path.native());
  if (status.st_size == 0) return;
  void* address = ::mmap(nullptr, status.st_size, PROT_READ, MAP_PRIVATE, file.descriptor(), 0);
  if (address == MAP_FAILED) fail_system(path, "map it");
  bytes_ = std::span(static_cast<std::byte*>(address), status.st_size);
}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() {
  if (!bytes_.empty()) ::munmap(bytes_.data(), bytes_.size());
}

void MappedFile::release(std::span<const std::byte> range) const {
  const size_t offset = reinterpret_cast<uintptr_t>(range.data()) - reinterpret_cast<uintptr_t>(bytes_.data());
  if (range.empty() || offset >= bytes_.size()) return;
  // Rounding outwards is safe, because nothing in a read-only mapping can be lost.
  const auto page = static_cast<size_t>(::sysconf(_SC_PAGESIZE));
  const size_t begin = offset / page * page;
  const size_t end = round_up(std::min(offset + range.size(), bytes_.size()), page);
  ::madvise(bytes_.data() + begin, end - begin, MADV_DONTNEED);
}

}  // namespace nybble
