#pragma once

#include <exception>
#include <new>
#include <string_view>

#include "base/fail.h"

namespace nybble {

/// Runs `work`, and puts `context` (a file, a key, a tensor) in front of the message of whatever it throws.
template <class Work>
decltype(auto) with_context(std::string_view context, const Work& work) {
  try {
    return work();
  } catch (const std::bad_alloc&) {
    throw;
  } catch (const std::exception& error) {
    fail("{}: {}", context, error.what());
  }
}

}  // namespace nybble
