#pragma once

#include <curl/curl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "hub/settings.h"
#include "nybble/error.h"

namespace nybble::hub {

/// The network or the server failed, in a way that another try may not.
class TransferError : public Error {
 public:
  using Error::Error;
};

inline constexpr size_t kSha1Digits = 40;
inline constexpr size_t kSha256Digits = 64;

struct RemoteFile {
  std::string url;
  int64_t size = 0;
  /// The SHA-256 of a large file, or Git's SHA-1 of a small one. It is also the file's name in the cache.
  std::string hash;
};

/// The three requests that we make of one repository on the Hub.
class Client {
 public:
  /// Takes bytes, and where in the file they belong.
  using Sink = std::function<void(int64_t offset, std::string_view bytes)>;

  Client(const Settings& settings, std::string repository);

  /// JSON with the newest commit and its files.
  std::string describe_repository();
  RemoteFile describe_file(std::string_view commit, std::string_view name);
  /// Asks for the bytes from `offset` on. A server may send all of them instead.
  void download(const RemoteFile& file, int64_t offset, const Sink& sink);

 private:
  struct Request {
    std::string url;
    bool follow_redirects = true;
    int64_t offset = 0;
    Sink sink;  // Without one, only the headers are asked for.
  };

  void perform(const Request& request);
  [[noreturn]] void fail_with_status() const;
  long status() const;
  /// `answer` counts along a chain of redirects; -1 is the last.
  std::string header(const char* name, int answer = -1) const;

  Settings settings_;
  std::string repository_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
};

}  // namespace nybble::hub
