#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace nybble {

/// Parses a JSON file. Errors name it; `with_context` makes those of later look-ups name it too.
nlohmann::json read_json(const std::filesystem::path& path);

/// Parses untrusted text. It refuses nesting so deep that walking or copying the result could overflow the stack.
nlohmann::json parse_json(std::string_view text);

/// `text` as a JSON string, quotes included. Bytes that are not UTF-8 become U+FFFD.
std::string json_string(std::string_view text);

}  // namespace nybble
