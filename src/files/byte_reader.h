#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

#include "base/fail.h"

namespace nybble {

static_assert(std::endian::native == std::endian::little, "numbers are copied to and from files as they are");

/// Takes little-endian numbers and strings from untrusted bytes, and throws rather than pass their end.
class ByteReader {
 public:
  explicit ByteReader(std::string_view bytes) : rest_(bytes) {}

  std::string_view rest() const { return rest_; }

  /// Throws unless `count` things of at least `size` bytes could follow.
  void expect(uint64_t count, size_t size, std::string_view things) const {
    require(count <= rest_.size() / size,
            "{} {} cannot fit in the {} bytes left: a partial download or a damaged file? Fetch it again", count,
            things, rest_.size());
  }

  std::string_view bytes(uint64_t count) {
    expect(count, 1, "bytes");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }

  template <class Number>
  Number number() {
    Number value{};
    std::memcpy(&value, bytes(sizeof value).data(), sizeof value);
    return value;
  }

  /// A 64-bit length, and that many bytes.
  std::string_view string() { return bytes(number<uint64_t>()); }

 private:
  std::string_view rest_;
};

template <class Number>
void append_number(std::string& bytes, Number value) {
  bytes.append(reinterpret_cast<const char*>(&value), sizeof value);
}

inline void append_string(std::string& bytes, std::string_view text) {
  append_number<uint64_t>(bytes, text.size());
  bytes.append(text);
}

}  // namespace nybble
