#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <string_view>

#include "nybble/error.h"

namespace nybble {

inline testing::AssertionResult fails_with(std::string_view part, const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    if (std::string_view(error.what()).find(part) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "the message lacks \"" << part << "\": " << error.what();
  }
  return testing::AssertionFailure() << "nothing was thrown";
}

}  // namespace nybble
