#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "files/byte_reader.h"

namespace nybble {

/// The type of a metadata value. The numbers are GGUF's.
enum class GgufType : uint8_t { kU8, kI8, kU16, kI16, kU32, kI32, kF32, kBool, kString, kArray, kU64, kI64, kF64 };

/// "uint32", "string".
std::string_view name(GgufType type);

/// A view of one metadata value, encoded as it is in a file. Values stay encoded until they are asked for, so metadata
/// takes no more memory than it does on disk, and passes from one file to another unchanged.
class GgufValue {
 public:
  GgufValue(GgufType type, std::string_view bytes) : type_(type), bytes_(bytes) {}
  /// Takes a type number and a value from untrusted bytes, and checks all of it.
  static GgufValue read(ByteReader& reader);

  GgufType type() const { return type_; }
  std::string_view bytes() const { return bytes_; }

  /// Converts to bool, an integer (from any integer in its range), a float (from any number), std::string or
  /// std::string_view, or a std::vector of one of them. Throws if the value is something else.
  template <class T>
  T as() const;

  /// These three are for arrays, and throw on anything else.
  GgufType element_type() const;
  size_t size() const;
  void for_each(const std::function<void(GgufValue element)>& visit) const;

 private:
  void require_type(GgufType type) const;
  int64_t integer(int64_t least, uint64_t most) const;
  double number() const;

  GgufType type_;
  std::string_view bytes_;
};

template <class T>
T GgufValue::as() const {
  if constexpr (std::same_as<T, bool>) {
    require_type(GgufType::kBool);
    return bytes_[0] != 0;
  } else if constexpr (std::integral<T>) {
    return static_cast<T>(integer(std::numeric_limits<T>::min(), std::numeric_limits<T>::max()));
  } else if constexpr (std::floating_point<T>) {
    return static_cast<T>(number());
  } else if constexpr (std::convertible_to<T, std::string_view>) {
    require_type(GgufType::kString);
    return T(ByteReader(bytes_).string());
  } else {
    T elements;
    elements.reserve(size());
    for_each([&](GgufValue element) { elements.push_back(element.as<typename T::value_type>()); });
    return elements;
  }
}

/// The type that a C++ value is stored as.
template <class T>
constexpr GgufType gguf_type_of() {
  using enum GgufType;
  if constexpr (std::same_as<T, bool>) return kBool;
  if constexpr (std::convertible_to<const T&, std::string_view>) return kString;
  if constexpr (std::floating_point<T>) return sizeof(T) == 4 ? kF32 : kF64;
  if constexpr (!std::integral<T>) return kArray;
  constexpr bool kSigned = std::is_signed_v<T>;
  switch (sizeof(T)) {
    case 1: return kSigned ? kI8 : kU8;
    case 2: return kSigned ? kI16 : kU16;
    case 4: return kSigned ? kI32 : kU32;
    default: return kSigned ? kI64 : kU64;
  }
}

/// Appends a number, a string or a container of them in GGUF's encoding.
template <class T>
void append_gguf_value(std::string& bytes, const T& value) {
  if constexpr (gguf_type_of<T>() == GgufType::kString) {
    append_string(bytes, value);
  } else if constexpr (gguf_type_of<T>() == GgufType::kArray) {
    using Element = typename T::value_type;
    append_number(bytes, static_cast<uint32_t>(gguf_type_of<Element>()));
    append_number<uint64_t>(bytes, value.size());
    for (const Element& element : value) append_gguf_value(bytes, element);
  } else {
    append_number(bytes, value);
  }
}

}  // namespace nybble
