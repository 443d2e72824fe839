#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/context.h"
#include "files/gguf_value.h"

namespace nybble {

/// A GGUF file's keys and values, in their order. It owns them, and may outlive the file.
///
///     metadata.get<int>("llama.block_count");
///     metadata.get("llama.rope.freq_base", 10000.0f);
///     metadata.get<std::vector<std::string>>("tokenizer.ggml.tokens");
///     metadata.set("llama.block_count", uint32_t{32});
class GgufMetadata {
 public:
  struct Entry {
    std::string key;
    GgufType type;
    std::string bytes;

    GgufValue value() const { return {type, bytes}; }
  };

  /// Errors name `source`.
  explicit GgufMetadata(std::string source = "GGUF metadata") : source_(std::move(source)) {}

  const std::string& source() const { return source_; }
  std::span<const Entry> entries() const { return entries_; }
  bool contains(std::string_view key) const { return index_.contains(key); }
  /// Throws if the key is missing.
  GgufValue at(std::string_view key) const;

  /// `T` is a type that GgufValue::as takes. Throws, naming the file and the key, if it is missing or of another type.
  template <class T>
  T get(std::string_view key) const {
    const GgufValue value = at(key);
    return with_context(describe(key), [&] { return value.as<T>(); });
  }
  /// These two allow a missing key, but not a value of another type.
  template <class T>
  T get(std::string_view key, const T& fallback) const {
    return contains(key) ? get<T>(key) : fallback;
  }
  template <class T>
  std::optional<T> find(std::string_view key) const {
    return contains(key) ? std::optional(get<T>(key)) : std::nullopt;
  }

  /// Adds or replaces a value. The C++ type decides the stored one, and llama.cpp insists on uint32_t for most counts.
  template <class T>
  void set(std::string_view key, const T& value) {
    std::string bytes;
    append_gguf_value(bytes, value);
    set(key, GgufValue(gguf_type_of<T>(), bytes));
  }
  void set(std::string_view key, GgufValue value);
  void erase(std::string_view key);

 private:
  std::string describe(std::string_view key) const;

  std::string source_;
  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> index_;
};

}  // namespace nybble
