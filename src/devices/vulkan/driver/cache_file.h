// Files that only save time. One that is missing, damaged or cannot be written is no error.
#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace nybble::vulkan {

std::optional<std::string> read_cache_file(const std::filesystem::path& path);
void write_cache_file(const std::filesystem::path& path, std::string_view contents) noexcept;

}  // namespace nybble::vulkan
