#include "hub/names.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <span>

#include "base/fail.h"
#include "files/gguf.h"

namespace nybble::hub {
namespace {

constexpr size_t kMostChoicesShown = 30;

/// The Hub's rule for an owner or a name. It keeps "--" for the cache's folder names.
bool is_id_part(std::string_view part) {
  const auto allowed = [](unsigned char letter) {
    return std::isalnum(letter) || letter == '-' || letter == '_' || letter == '.';
  };
  return !part.empty() && part[0] != '.' && std::ranges::all_of(part, allowed) && part.find("--") == part.npos &&
         part.find("..") == part.npos;
}

/// As a whole word: "q4_k" is not in "m-q4_k_m.gguf", nor "f16" in "m-bf16.gguf".
bool has_word(std::string_view name, std::string_view word) {
  for (size_t at = name.find(word); at != name.npos; at = name.find(word, at + 1)) {
    const std::string_view after = name.substr(at + word.size());
    if ((at == 0 || !std::isalnum(static_cast<unsigned char>(name[at - 1]))) &&
        (after.empty() || after.find_first_of("-./") == 0))
      return true;
  }
  return false;
}

/// False for later shards, for a split copy of a file that is also there whole, and for the files that accompany
/// models.
bool starts_a_model(const Listing& listing, const std::string& name) {
  const std::string lower = lower_case(name);
  if (!lower.ends_with(".gguf") || has_word(lower, "mmproj") || lower.ends_with("imatrix.gguf")) return false;
  const std::optional<GgufShardName> shard = parse_gguf_shard_name(name);
  return !shard || (shard->number == 1 && !listing.contains(shard->stem + ".gguf"));
}

std::string list_choices(std::span<const std::string> names) {
  const size_t shown = std::min(names.size(), kMostChoicesShown);
  return fmt::format("{}{}", fmt::join(names.first(shown), ", "), shown < names.size() ? ", ..." : "");
}

}  // namespace

std::optional<ModelId> parse_model_id(std::string_view text) {
  const size_t colon = text.find(':');
  const std::string_view repository = text.substr(0, colon);
  const size_t slash = repository.find('/');
  if (slash == text.npos || !is_id_part(repository.substr(0, slash)) || !is_id_part(repository.substr(slash + 1)))
    return std::nullopt;
  if (colon != text.npos) return ModelId{std::string(repository), std::string(text.substr(colon + 1))};
  const std::string lower = lower_case(text);
  if (lower.ends_with(".gguf") || lower.ends_with(".safetensors")) return std::nullopt;
  return ModelId{std::string(repository)};
}

std::vector<std::string> find_gguf(const Listing& listing, std::string_view tag) {
  std::vector<std::string> found;
  for (const std::string& name : listing) {
    if (name == tag && name.ends_with(".gguf")) return {name};
    if (starts_a_model(listing, name) && (tag.empty() || has_word(lower_case(name), lower_case(tag))))
      found.push_back(name);
  }
  return found;
}

std::string choose_gguf(const Listing& listing, std::string_view tag) {
  const std::vector<std::string> all = find_gguf(listing, "");
  if (all.empty() && tag.empty()) fail("it has neither GGUF files nor config.json with safetensors weights");
  if (all.size() == 1 && tag.empty()) return all[0];

  const std::string_view wanted = tag.empty() ? kDefaultTag : tag;
  const std::vector<std::string> found = find_gguf(listing, wanted);
  if (found.size() == 1) return found[0];
  require(!all.empty(), "it has no GGUF files; leave out ':{}'", tag);
  fail("{} of its files match '{}'; after a colon, put the format or the name of one of {}", found.size(), wanted,
       list_choices(found.empty() ? all : found));
}

bool is_safe_name(std::string_view name) {
  const std::string framed = fmt::format("/{}/", name);
  return std::ranges::none_of(name, [](unsigned char letter) { return letter < ' ' || letter == '\\'; }) &&
         std::ranges::none_of(std::array{"//", "/./", "/../"},
                              [&](const char* part) { return framed.find(part) != framed.npos; });
}

bool is_hexadecimal(std::string_view text, size_t digits) {
  return text.size() == digits && text.find_first_not_of("0123456789abcdef") == text.npos;
}

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return lower;
}

}  // namespace nybble::hub
