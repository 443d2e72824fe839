#pragma once

#include <functional>
#include <stdexcept>
#include <string_view>

namespace nybble {

/// What the library throws. The message is one line that names the cause.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

/// What `compile` throws when the graph is sound but the device lacks one of its operations.
class Unsupported : public Error {
 public:
  using Error::Error;
};

/// Receives notes meant for a person. The library itself never prints.
using Log = std::function<void(std::string_view note)>;

}  // namespace nybble
