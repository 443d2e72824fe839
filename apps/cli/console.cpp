#include "cli/console.h"

#include <unistd.h>
#include <utf8proc.h>

#include <array>
#include <cerrno>
#include <cstdlib>

#include "base/open_file.h"

namespace nybble::cli {

void write_output(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) == text.size() && std::fflush(stdout) == 0) return;
  if (errno == EPIPE) throw OutputClosed();
  fail_system("standard output", "write to it");
}

void write_note(std::string_view line) {
  std::fputs(fmt::format("{}{}\n", can_redraw() ? kClearLine : "", printable(line)).c_str(), stderr);
}

bool is_terminal(std::FILE* stream) { return ::isatty(::fileno(stream)) != 0; }

bool can_redraw() {
  const char* terminal = std::getenv("TERM");
  return is_terminal(stderr) && (terminal == nullptr || std::string_view(terminal) != "dumb");
}

std::string printable(std::string_view text) {
  std::string shown;
  while (!text.empty()) {
    int32_t code = 0;
    const auto size = utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
    const bool is_plain = size > 0 && utf8proc_category(code) != UTF8PROC_CATEGORY_CC;
    if (is_plain) {
      shown += text.substr(0, size);
    } else {
      shown += text[0] == '\n' ? "\\n" : fmt::format("\\x{:02x}", static_cast<uint8_t>(text[0]));
    }
    text.remove_prefix(is_plain ? size : 1);
  }
  return shown;
}

std::string format_bytes(int64_t bytes) {
  constexpr std::array kUnits = {"B", "KiB", "MiB", "GiB", "TiB"};
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 1024 && unit + 1 < kUnits.size(); ++unit) size /= 1024;
  return fmt::format("{:.{}f} {}", size, unit == 0 ? 0 : (size < 10 ? 2 : 1), kUnits[unit]);
}

}  // namespace nybble::cli
