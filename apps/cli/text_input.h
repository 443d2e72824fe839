#pragma once

#include <string>

namespace nybble::cli {

/// A UTF-8 text file, or standard input for "-", without a byte order mark and with CRLF as LF.
std::string read_text(const std::string& path);

}  // namespace nybble::cli
