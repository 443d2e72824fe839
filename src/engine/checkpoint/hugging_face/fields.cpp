#include "engine/checkpoint/hugging_face/fields.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "files/json.h"
#include "models/settings.h"

namespace nybble {

using nlohmann::json;

Fields::Fields(json object) : object_(std::make_shared<const json>(std::move(object))) {}

Fields Fields::read(const std::filesystem::path& path) {
  json document = read_json(path);
  require(document.is_object(), "{} must hold an object", path.native());
  return Fields(std::move(document));
}

bool Fields::has(const std::string& key) const { return object_->contains(key) && !object_->at(key).is_null(); }

Fields Fields::object(const std::string& key) const {
  require(!has(key) || object_->at(key).is_object(), "{} must be an object", key);
  return Fields(has(key) ? object_->at(key) : json::object());
}

Fields Fields::backed_by(const Fields& others) const {
  json all = *others.object_;
  all.update(*object_);
  return Fields(std::move(all));
}

Fields Fields::backed_by(const char* json) const { return backed_by(Fields(parse_json(json))); }

template <class T>
T Fields::get(const std::string& key, const std::optional<T>& fallback) const {
  if (fallback && !has(key)) return *fallback;
  require(has(key), "{} is missing", key);
  return with_context(key, [&] { return object_->at(key).get<T>(); });
}

int64_t Fields::count(const std::string& key, std::optional<int64_t> fallback) const {
  const auto value = get<double>(key, fallback);
  require(value >= 1 && value <= Settings::kMaxCount && value == std::floor(value),
          "{} is {}, but must be a whole number from 1 to {}", key, value, Settings::kMaxCount);
  return static_cast<int64_t>(value);
}

int64_t Fields::count_or_zero(const std::string& key) const { return get<double>(key, 0) == 0 ? 0 : count(key); }

float Fields::positive(const std::string& key, std::optional<float> fallback) const {
  const auto value = get<double>(key, fallback);
  require(value > 0 && value <= std::numeric_limits<float>::max(), "{} is {}, but must be positive", key, value);
  return static_cast<float>(value);
}

bool Fields::flag(const std::string& key, bool fallback) const { return get<bool>(key, fallback); }

std::string Fields::text(const std::string& key, const std::optional<std::string>& fallback) const {
  return get(key, fallback);
}

std::vector<float> Fields::numbers(const std::string& key) const { return get<std::vector<float>>(key, std::nullopt); }

std::vector<std::string> Fields::texts(const std::string& key) const {
  return get(key, std::optional(std::vector<std::string>()));
}

void Fields::allow(const std::string& key, const std::vector<std::string_view>& values) const {
  if (!has(key)) return;
  const json& given = object_->at(key);
  const auto matches = [&](std::string_view value) {
    return given == (given.is_string() ? json(value) : json::parse(value, nullptr, /*allow_exceptions=*/false));
  };
  require(std::ranges::any_of(values, matches), "{} is {}, which is not supported", key, given.dump());
}

}  // namespace nybble
