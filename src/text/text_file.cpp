#include "text/text_file.h"

#include <algorithm>

#include "base/fail.h"
#include "base/open_file.h"
#include "text/utf8.h"

namespace nybble {

std::string read_text_file(const std::filesystem::path& path) {
  constexpr std::string_view kByteOrderMark = "\uFEFF";
  std::string text = read_file(path);
  require(!text.starts_with("\xFF\xFE") && !text.starts_with("\xFE\xFF"), "{}: this is UTF-16 text; save it as UTF-8",
          path.string());
  if (const std::string_view valid = std::string_view(text).substr(0, valid_utf8_length(text)); valid != text) {
    fail("{}: line {} is not UTF-8 (the byte 0x{:02X} at offset {}); save the file as UTF-8", path.string(),
         std::ranges::count(valid, '\n') + 1, static_cast<uint8_t>(text[valid.size()]), valid.size());
  }
  if (text.starts_with(kByteOrderMark)) text.erase(0, kByteOrderMark.size());
  return text;
}

}  // namespace nybble
