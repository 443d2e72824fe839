#include "cli/text_input.h"

#include <iostream>
#include <iterator>

#include "base/fail.h"
#include "base/open_file.h"
#include "text/utf8.h"

namespace nybble::cli {

std::string read_text(const std::string& path) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  const std::string bytes = path == "-" ? std::string(std::istreambuf_iterator(std::cin), {}) : read_file(path);
  const size_t valid = std::min(valid_utf8_length(bytes), bytes.find('\0'));
  require(valid == bytes.size(), "{}: byte {} is not UTF-8 text; save it as UTF-8",
          path == "-" ? "standard input" : path, valid);
  std::string text;
  for (size_t i = bytes.starts_with(kByteOrderMark) ? kByteOrderMark.size() : 0; i < bytes.size(); ++i) {
    if (bytes.compare(i, 2, "\r\n") != 0) text += bytes[i];
  }
  return text;
}

}  // namespace nybble::cli
