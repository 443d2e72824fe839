#pragma once

#include <filesystem>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

namespace nybble {

/// A JSON object in which null counts as absent, and whose errors name the key.
class Fields {
 public:
  static Fields read(const std::filesystem::path& path);

  bool has(const std::string& key) const;
  /// An empty one if it is absent.
  Fields object(const std::string& key) const;
  /// These, and those of `others` whose keys are not here.
  Fields backed_by(const Fields& others) const;
  Fields backed_by(const char* json) const;

  /// A whole number from 1 to Settings::kMaxCount.
  int64_t count(const std::string& key, std::optional<int64_t> fallback = {}) const;
  /// The same, but zero if it is absent or zero.
  int64_t count_or_zero(const std::string& key) const;
  float positive(const std::string& key, std::optional<float> fallback = {}) const;
  bool flag(const std::string& key, bool fallback) const;
  std::string text(const std::string& key, const std::optional<std::string>& fallback = {}) const;
  std::vector<float> numbers(const std::string& key) const;
  /// Empty if it is absent.
  std::vector<std::string> texts(const std::string& key) const;

  /// Refuses any other value than those that the model's code assumes. Each is a string's text, or other JSON.
  void allow(const std::string& key, const std::vector<std::string_view>& values) const;

 private:
  explicit Fields(nlohmann::json object);
  template <class T>
  T get(const std::string& key, const std::optional<T>& fallback) const;

  std::shared_ptr<const nlohmann::json> object_;
};

}  // namespace nybble
