#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "files/gguf_metadata.h"

namespace nybble {

/// A checkpoint's hyper-parameters: its keys under the architecture's name. None is trusted, and errors name the key.
class Settings {
 public:
  /// Keeps products of two counts, and every position, far from overflow.
  static constexpr int64_t kMaxCount = int64_t{1} << 30;

  explicit Settings(const GgufMetadata& metadata);

  const std::string& source() const { return metadata_.source(); }
  const std::string& architecture() const { return architecture_; }
  bool has(std::string_view key) const { return metadata_.contains(full(key)); }
  /// Every key that begins with `prefix`.
  std::vector<std::string> keys(std::string_view prefix) const;

  /// A whole number from 1 to kMaxCount.
  int64_t count(std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// The same, but zero if the key is absent or zero.
  int64_t count_or_zero(std::string_view key) const { return get<int64_t>(key, 0) == 0 ? 0 : count(key); }
  /// A count that is given for all layers, or as a list with one for each.
  int64_t count_for(int64_t layer, std::string_view key, std::optional<int64_t> fallback = {}) const;
  /// A layer's entry in a list of flags. Nothing if the key is not a list.
  std::optional<bool> flag_for(int64_t layer, std::string_view key) const;
  /// A finite number above zero.
  float positive(std::string_view key, std::optional<float> fallback = {}) const;
  float positive_or_zero(std::string_view key) const { return get(key, 0.0F) == 0 ? 0 : positive(key); }
  template <class T>
  T get(std::string_view key, const T& fallback) const {
    return metadata_.get(full(key), fallback);
  }

  /// Throws "FILE: KEY problem" unless `condition` holds.
  void check(bool condition, std::string_view key, std::string_view problem) const;

 private:
  int64_t checked_count(std::string_view key, int64_t value) const;
  template <class T>
  std::optional<T> entry_for(int64_t layer, std::string_view key) const;
  std::string full(std::string_view key) const { return architecture_ + '.' + std::string(key); }

  const GgufMetadata& metadata_;
  std::string architecture_;
};

/// Sets a key under the architecture that `metadata` names. Counts become the 32-bit numbers that llama.cpp insists on.
template <class T>
void set_setting(GgufMetadata& metadata, std::string_view key, const T& value) {
  const std::string full = metadata.get<std::string>("general.architecture") + '.' + std::string(key);
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    metadata.set(full, static_cast<uint32_t>(value));
  } else {
    metadata.set(full, value);
  }
}

}  // namespace nybble
