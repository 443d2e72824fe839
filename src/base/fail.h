#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

#include "nybble/error.h"
#include "nybble/shape.h"
#include "nybble/type.h"

namespace nybble {

[[noreturn]] void throw_error(fmt::string_view format, fmt::format_args arguments);

/// Throws an Error with a formatted message.
template <class... Args>
[[noreturn]] void fail(fmt::format_string<const Args&...> format, const Args&... arguments) {
  throw_error(format, fmt::make_format_args(arguments...));
}

template <class... Args>
void require(bool condition, fmt::format_string<const Args&...> format, const Args&... arguments) {
  if (!condition) [[unlikely]]
    fail(format, arguments...);
}

/// The base of formatters that take no options.
struct PlainFormatter {
  static constexpr auto parse(fmt::format_parse_context& context) { return context.begin(); }
};

}  // namespace nybble

template <>
struct fmt::formatter<nybble::Shape> : nybble::PlainFormatter {
  static auto format(const nybble::Shape& shape, format_context& context) {
    return fmt::format_to(context.out(), "{}", nybble::to_string(shape));
  }
};

template <>
struct fmt::formatter<nybble::Type> : nybble::PlainFormatter {
  static auto format(nybble::Type type, format_context& context) {
    return fmt::format_to(context.out(), "{}", nybble::name(type));
  }
};
