#include "hub/settings.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "base/fail.h"
#include "base/open_file.h"
#include "hub/names.h"

namespace nybble::hub {
namespace {

constexpr long kDefaultStallSeconds = 30;
constexpr long kLongestStallSeconds = 86400;

/// The value of the first of these variables that is set and not empty.
std::string variable(std::initializer_list<const char*> names) {
  for (const char* name : names)
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') return value;
  return {};
}

/// A value from a file of settings has not been through a shell, and may still start with "~/".
std::filesystem::path path_variable(std::initializer_list<const char*> names, const std::filesystem::path& fallback) {
  std::string path = variable(names);
  if (path.empty()) path = fallback;
  const std::string home = variable({"HOME"});
  return path.starts_with("~/") && !home.empty() ? home + path.substr(1) : path;
}

std::string read_token(const std::filesystem::path& home) {
  std::string token = variable({"HF_TOKEN", "HUGGING_FACE_HUB_TOKEN"});
  const std::filesystem::path file = path_variable({"HF_TOKEN_PATH"}, home / "token");
  if (token.empty() && ::access(file.c_str(), R_OK) == 0) token = read_file(file);
  // A line end would also start another HTTP header.
  std::erase_if(token, [](unsigned char letter) { return letter <= ' '; });
  return token;
}

}  // namespace

Settings read_settings() {
  const auto home = path_variable({"HF_HOME"}, path_variable({"XDG_CACHE_HOME"}, "~/.cache") / "huggingface");
  const std::string offline = lower_case(variable({"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"}));
  const long stall_seconds = std::strtol(variable({"HF_HUB_DOWNLOAD_TIMEOUT"}).c_str(), nullptr, 10);
  Settings settings{
      .cache = path_variable({"HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE"}, home / "hub"),
      .offline = offline == "1" || offline == "on" || offline == "yes" || offline == "true",
      .endpoint = variable({"HF_ENDPOINT"}),
      .token = read_token(home),
      .certificates = variable({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"}),
      .stall_seconds = stall_seconds > 0 ? std::min(stall_seconds, kLongestStallSeconds) : kDefaultStallSeconds,
  };
  require(!settings.cache.native().starts_with("~/"), "HOME is not set; set HF_HOME to a folder for downloads");
  while (settings.endpoint.ends_with('/')) settings.endpoint.pop_back();
  if (settings.endpoint.empty()) settings.endpoint = "https://huggingface.co";
  require(settings.endpoint.starts_with("https://") || settings.endpoint.starts_with("http://"),
          "HF_ENDPOINT must start with https:// or http://");
  return settings;
}

}  // namespace nybble::hub
