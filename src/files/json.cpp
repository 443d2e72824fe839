#include "files/json.h"

#include <nlohmann/json.hpp>

#include "base/context.h"
#include "base/open_file.h"
#include "files/wrong_file.h"

namespace nybble {
namespace {

constexpr int kMaxJsonNesting = 128;
// A parse error quotes the token at which it stopped, which may be as long as the file.
constexpr size_t kMaxReasonBytes = 200;

void check_nesting(const nlohmann::json& value, int depth) {
  if (!value.is_structured()) return;
  require(depth < kMaxJsonNesting, "the JSON is nested more than {} deep", kMaxJsonNesting);
  for (const nlohmann::json& child : value) check_nesting(child, depth + 1);
}

/// Python writes an infinite number as a word, which is not JSON.
std::string without_infinities(std::string text) {
  constexpr std::string_view kWord = "Infinity";
  if (text.find(kWord) == std::string::npos) return text;
  bool is_quoted = false;
  for (size_t at = 0; at < text.size(); at += is_quoted && text[at] == '\\' ? 2 : 1) {
    if (text[at] == '"') is_quoted = !is_quoted;
    if (!is_quoted && text.compare(at, kWord.size(), kWord) == 0) text.replace(at, kWord.size(), "1.00e308");
  }
  return text;
}

}  // namespace

nlohmann::json parse_json(std::string_view text) {
  try {
    nlohmann::json value = nlohmann::json::parse(text);
    check_nesting(value, 0);
    return value;
  } catch (const nlohmann::json::exception& error) {
    const std::string_view reason = error.what();
    fail("this is not valid JSON: {}", reason.substr(reason.find("] ") + 2, kMaxReasonBytes));
  }
}

nlohmann::json read_json(const std::filesystem::path& path) {
  const std::string text = read_file(path);
  return with_context(path.native(), [&] {
    if (text.empty() || text.starts_with("version ") || text.starts_with('<')) fail_wrong_file(text, "JSON");
    require(!text.starts_with("\xff\xfe") && !text.starts_with("\xfe\xff"), "this is UTF-16 text; save it as UTF-8");
    return parse_json(without_infinities(text));
  });
}

std::string json_string(std::string_view text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace nybble
