#pragma once

#include <cstdint>
#include <cstdio>
#include <exception>
#include <string>
#include <string_view>

#include "base/fail.h"

namespace nybble::cli {

/// The reader of our output has left, as `head` does. The program ends quietly.
class OutputClosed : public std::exception {};

/// Writes a result to standard output at once. Throws if it cannot be written.
void write_output(std::string_view text);

template <class... Args>
void print(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write_output(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

/// Writes one line for a person to standard error, over any progress bar. It also serves as the library's Log.
void write_note(std::string_view line);

template <class... Args>
void note(fmt::format_string<const Args&...> format, const Args&... arguments) {
  write_note(fmt::vformat(format, fmt::make_format_args(arguments...)));
}

bool is_terminal(std::FILE* stream);
/// Whether standard error is a terminal on which a line can be drawn again.
bool can_redraw();
inline constexpr const char* kClearLine = "\r\033[K";

/// Escapes control characters and bytes that are not UTF-8, so that text from a file stays on one line and cannot
/// command the terminal.
std::string printable(std::string_view text);

/// "512 B", "1.50 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace nybble::cli
