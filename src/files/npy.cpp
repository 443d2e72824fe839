#include "files/npy.h"

#include <string>

#include "base/arithmetic.h"
#include "files/byte_reader.h"

namespace nybble {

// The magic string and version 1.0; the format pads its header so that the data is aligned.
constexpr std::string_view kNpyStart("\x93NUMPY\x01\x00", 8);
constexpr size_t kNpyAlignment = 64;

NpyWriter::NpyWriter(const std::filesystem::path& path, const Shape& shape) : file_(path), shape_(shape) {
  std::string description = "{'descr': '<f4', 'fortran_order': False, 'shape': (";
  for (const int64_t size : shape) description += fmt::format("{}, ", size);
  description += ")}";

  std::string header(kNpyStart);
  const size_t before = header.size() + sizeof(uint16_t);
  description.resize(round_up(before + description.size() + 1, kNpyAlignment) - before, ' ');
  description.back() = '\n';
  append_number<uint16_t>(header, description.size());
  file_.write(header + description);
}

void NpyWriter::write(std::span<const float> values) {
  file_.write(std::as_bytes(values));
  written_ += std::ssize(values);
}

void NpyWriter::commit() {
  require(written_ == shape_.elements(), "{}: {} elements were written for the shape {}", file_.path().native(),
          written_, shape_);
  file_.commit();
}

}  // namespace nybble
