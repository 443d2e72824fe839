// What the fuzzers share. Each defines `exercise`; it may throw nybble::Error, and anything else is a finding.
#pragma once

#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <stdexcept>
#include <string_view>

#include "base/fail.h"
#include "files/tensor_file.h"

namespace nybble {

void exercise(std::string_view input);

inline void expect(bool condition, const char* promise) {
  if (!condition) throw std::logic_error(promise);
}

/// A folder of this process's own, which goes when it ends.
class Folder {
 public:
  Folder() { std::filesystem::create_directory(path_); }
  ~Folder() { std::filesystem::remove_all(path_); }

  const std::filesystem::path& path() const { return path_; }

  std::filesystem::path write(std::string_view name, std::string_view content) const {
    std::filesystem::remove(path_ / name);  // Truncating a file would make some file systems flush it.
    std::ofstream(path_ / name, std::ios::binary) << content;
    return path_ / name;
  }

 private:
  std::filesystem::path path_ = std::filesystem::temp_directory_path() / fmt::format("nybble-fuzz-{}", ::getpid());
};

inline const Folder kFolder;

inline void check_tensors(const TensorFile& file) {
  for (const TensorEntry& tensor : file.tensors()) {
    expect(std::ssize(tensor.bytes) == byte_size(tensor.type, tensor.shape), "a tensor has its shape's bytes");
    expect(file.find(tensor.name) == &tensor, "a tensor is found by its name");
    const std::vector<std::byte> copy(tensor.bytes.begin(), tensor.bytes.end());
    expect(std::ranges::equal(copy, tensor.bytes), "a tensor's bytes can be read");
  }
}

}  // namespace nybble

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer gives the name.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  try {
    nybble::exercise({reinterpret_cast<const char*>(data), size});
  } catch (const nybble::Error& error) {
    nybble::expect(*error.what() != '\0', "an error has a message");
  }
  return 0;
}
