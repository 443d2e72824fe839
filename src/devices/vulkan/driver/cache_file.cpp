#include "devices/vulkan/driver/cache_file.h"

#include "base/fail.h"
#include "base/output_file.h"

namespace nybble::vulkan {
namespace {

/// The file's first line. Drivers trust what they are given back, and some crash if it is damaged.
std::string checksum_line(std::string_view contents) {
  uint32_t hash = 0x811c9dc5;  // FNV-1a
  for (const unsigned char byte : contents) hash = (hash ^ byte) * 0x01000193;
  return fmt::format("{:08x}\n", hash);
}

}  // namespace

std::optional<std::string> read_cache_file(const std::filesystem::path& path) {
  try {
    const std::string whole = read_file(path);
    std::string contents = whole.substr(whole.find('\n') + 1);
    if (whole.starts_with(checksum_line(contents))) return contents;
    return std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

void write_cache_file(const std::filesystem::path& path, std::string_view contents) noexcept {
  if (path.empty()) return;
  try {
    std::filesystem::create_directories(path.parent_path());
    OutputFile file(path);
    file.write(checksum_line(contents));
    file.write(contents);
    file.commit();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch)
  }
}

}  // namespace nybble::vulkan
