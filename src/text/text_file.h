#pragma once

#include <filesystem>
#include <string>

namespace nybble {

/// A UTF-8 file's bytes as they are, but for a byte order mark. Throws, naming the file, for any other encoding.
std::string read_text_file(const std::filesystem::path& path);

}  // namespace nybble
