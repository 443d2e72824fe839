#pragma once

#include <filesystem>
#include <string>

namespace nybble::hub {

/// What the environment says, under the names that Hugging Face's own tools use.
struct Settings {
  std::filesystem::path cache;
  bool offline = false;
  std::string endpoint;
  std::string token;
  std::string certificates;
  /// How long a server may send nothing.
  long stall_seconds = 0;
};

Settings read_settings();

}  // namespace nybble::hub
