#include "models/settings.h"

#include <cmath>

namespace nybble {

Settings::Settings(const GgufMetadata& metadata)
    : metadata_(metadata), architecture_(metadata.get<std::string>("general.architecture")) {}

std::vector<std::string> Settings::keys(std::string_view prefix) const {
  std::vector<std::string> found;
  for (const GgufMetadata::Entry& entry : metadata_.entries()) {
    if (entry.key.starts_with(full(prefix))) found.push_back(entry.key.substr(architecture_.size() + 1));
  }
  return found;
}

int64_t Settings::count(std::string_view key, std::optional<int64_t> fallback) const {
  return checked_count(key, fallback ? get(key, *fallback) : metadata_.get<int64_t>(full(key)));
}

template <class T>
std::optional<T> Settings::entry_for(int64_t layer, std::string_view key) const {
  if (!has(key) || metadata_.at(full(key)).type() != GgufType::kArray) return std::nullopt;
  const auto entries = metadata_.get<std::vector<T>>(full(key));
  check(layer < std::ssize(entries), key, fmt::format("has no entry for layer {}", layer));
  return T{entries[layer]};
}

int64_t Settings::count_for(int64_t layer, std::string_view key, std::optional<int64_t> fallback) const {
  const std::optional<int64_t> entry = entry_for<int64_t>(layer, key);
  return entry ? checked_count(key, *entry) : count(key, fallback);
}

std::optional<bool> Settings::flag_for(int64_t layer, std::string_view key) const {
  return entry_for<bool>(layer, key);
}

int64_t Settings::checked_count(std::string_view key, int64_t value) const {
  check(value >= 1 && value <= kMaxCount, key, fmt::format("is {}, but must be from 1 to {}", value, kMaxCount));
  return value;
}

float Settings::positive(std::string_view key, std::optional<float> fallback) const {
  const float value = fallback ? get(key, *fallback) : metadata_.get<float>(full(key));
  check(std::isfinite(value) && value > 0, key, fmt::format("is {}, but must be a positive number", value));
  return value;
}

void Settings::check(bool condition, std::string_view key, std::string_view problem) const {
  require(condition, "{}: {} {}", source(), full(key), problem);
}

}  // namespace nybble
