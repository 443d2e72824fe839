// MappedFile for the fuzzers: on the heap, AddressSanitizer sees a read that is even one byte past the end.
#include <algorithm>

#include "base/mapped_file.h"
#include "base/open_file.h"

namespace nybble {

MappedFile::MappedFile(const std::filesystem::path& path) {
  const std::string content = read_file(path);
  bytes_ = std::span(new std::byte[content.size()], content.size());
  std::ranges::copy(std::as_bytes(std::span(content)), bytes_.begin());
}

MappedFile& MappedFile::operator=(MappedFile&& other) noexcept {
  std::swap(bytes_, other.bytes_);
  return *this;
}

MappedFile::~MappedFile() { delete[] bytes_.data(); }

void MappedFile::release(std::span<const std::byte> /*range*/) const {}

}  // namespace nybble
