#pragma once

#include <string_view>

namespace nybble {

/// Throws a message that says what a file is, given that it is not of the `expected` format: a failed download often
/// leaves something else under a model's name.
[[noreturn]] void fail_wrong_file(std::string_view content, std::string_view expected);

/// Whether the bytes start as a safetensors file does: a length, then a JSON object.
bool starts_as_safetensors(std::string_view content);

}  // namespace nybble
