#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace nybble::hub {

struct ModelId {
  std::string repository;  // "owner/name".
  std::string tag;         // Chooses among GGUF files. May be empty.
};

/// Nothing if `text` cannot be an id, or is surely meant as a path.
std::optional<ModelId> parse_model_id(std::string_view text);

/// The paths of a repository's files.
using Listing = std::set<std::string, std::less<>>;

inline constexpr std::string_view kDefaultTag = "Q4_K_M";

/// The models among GGUF files that `tag` stands for, each by its first shard. An empty tag stands for all.
std::vector<std::string> find_gguf(const Listing& listing, std::string_view tag);

/// The one file that `tag` stands for; with no tag, the default one or the only one. Otherwise throws, with the
/// choices.
std::string choose_gguf(const Listing& listing, std::string_view tag);

/// Whether a server's name for a file stays inside the folder that it is joined to.
bool is_safe_name(std::string_view name);
bool is_hexadecimal(std::string_view text, size_t digits);
std::string lower_case(std::string_view text);

}  // namespace nybble::hub
