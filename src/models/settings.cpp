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
  const int64_t value = fallback ? get(key, *fallback) : metadata_.get<int64_t>(full(key));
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
