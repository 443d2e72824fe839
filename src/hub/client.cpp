#include "hub/client.h"

#include <array>
#include <charconv>
#include <exception>

#include "base/fail.h"
#include "hub/names.h"

namespace nybble::hub {
namespace {

constexpr long kConnectSeconds = 15;
constexpr long kMostRedirects = 10;
constexpr long kBufferBytes = 512L << 10;
// Room for the Hub's limit of 100,000 files.
constexpr size_t kLargestDescription = size_t{32} << 20;

/// Carries exceptions around libcurl, which is C.
struct Receiver {
  std::function<void(std::string_view)> take;
  std::exception_ptr error;

  static size_t receive(char* bytes, size_t /*one*/, size_t count, void* self) noexcept {
    auto& receiver = *static_cast<Receiver*>(self);
    try {
      receiver.take({bytes, count});
      return count;
    } catch (...) {
      receiver.error = std::current_exception();
      return 0;
    }
  }
};

std::string escape_path(std::string_view path) {
  std::string escaped;
  for (const unsigned char letter : path) {
    const bool is_plain = std::isalnum(letter) || std::string_view("/-._").find(letter) != std::string_view::npos;
    escaped += is_plain ? std::string(1, letter) : fmt::format("%{:02X}", letter);
  }
  return escaped;
}

/// `W/"abc"` gives `abc`.
std::string hash_in(std::string etag) {
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return etag;
}

}  // namespace

Client::Client(const Settings& settings, std::string repository)
    : settings_(settings), repository_(std::move(repository)), curl_(curl_easy_init(), curl_easy_cleanup) {
  require(curl_ != nullptr, "libcurl did not start");
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "nybble/" NYBBLE_VERSION);
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, settings.endpoint.starts_with("https:") ? "https" : "http,https");
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, kMostRedirects);
  curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, kBufferBytes);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, settings.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &Receiver::receive);
  if (!settings.certificates.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, settings.certificates.c_str());
  if (settings.token.empty()) return;
  // libcurl withholds this from a redirect to any other host, port or protocol.
  curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
  curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, settings.token.c_str());
}

std::string Client::describe_repository() {
  std::string text;
  perform({.url = fmt::format("{}/api/models/{}/revision/main", settings_.endpoint, repository_),
           .sink = [&](int64_t /*offset*/, std::string_view bytes) {
             require(text.size() < kLargestDescription, "the server's list of its files does not end");
             text += bytes;
           }});
  return text;
}

RemoteFile Client::describe_file(std::string_view commit, std::string_view name) {
  RemoteFile file{.url =
                      fmt::format("{}/{}/resolve/{}/{}", settings_.endpoint, repository_, commit, escape_path(name))};
  // The Hub describes a large file in its redirect to the storage, whose own ETag is something else.
  perform({.url = file.url, .follow_redirects = false});
  if (status() >= 300 && header("X-Linked-Size").empty()) perform({.url = file.url});
  const auto linked_or = [&](const char* linked, const char* plain) {
    for (int answer = 0; answer <= kMostRedirects; ++answer)
      if (std::string value = header(linked, answer); !value.empty()) return value;
    return header(plain);
  };

  file.hash = hash_in(linked_or("X-Linked-Etag", "ETag"));
  require(is_hexadecimal(file.hash, kSha1Digits) || is_hexadecimal(file.hash, kSha256Digits),
          "the server gives no hash to check it by");
  const std::string size = linked_or("X-Linked-Size", "Content-Length");
  require(std::from_chars(size.data(), size.data() + size.size(), file.size).ec == std::errc() && file.size >= 0,
          "the server does not give its size");
  return file;
}

void Client::download(const RemoteFile& file, int64_t offset, const Sink& sink) {
  perform({.url = file.url, .offset = offset, .sink = sink});
}

void Client::perform(const Request& request) {
  int64_t received = 0;
  Receiver receiver{.take = [&](std::string_view bytes) {
    constexpr long kPartialContent = 206;
    request.sink((status() == kPartialContent ? request.offset : 0) + received, bytes);
    received += std::ssize(bytes);
  }};
  std::array<char, CURL_ERROR_SIZE> reason{};
  CURL* curl = curl_.get();
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, request.sink ? CURLOPT_HTTPGET : CURLOPT_NOBODY, 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.follow_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_RANGE, request.offset > 0 ? fmt::format("{}-", request.offset).c_str() : nullptr);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, reason.data());
  const CURLcode result = curl_easy_perform(curl);
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, nullptr);

  if (receiver.error) std::rethrow_exception(receiver.error);
  if (result == CURLE_HTTP_RETURNED_ERROR) fail_with_status();
  if (result != CURLE_OK)
    throw TransferError(fmt::format("the download failed ({}); check the network, and run again to resume",
                                    reason[0] != '\0' ? reason.data() : curl_easy_strerror(result)));
}

void Client::fail_with_status() const {
  const long code = status();
  const char* advice = settings_.token.empty() ? "set HF_TOKEN" : "check that HF_TOKEN gives access to it";
  require(header("X-Error-Code") != "GatedRepo", "the model is gated: accept its terms at {}/{}, and {}",
          settings_.endpoint, repository_, advice);
  // The Hub does not tell a stranger whether a repository is missing or private.
  require(code != 401 && code != 403 && code != 404,
          "it is neither on this machine nor at {} (HTTP {}); check the spelling, or if it is private, {}",
          settings_.endpoint, code, advice);
  throw TransferError(fmt::format("{} answered HTTP {}; try again later", settings_.endpoint, code));
}

long Client::status() const {
  long code = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
  return code;
}

std::string Client::header(const char* name, int answer) const {
  curl_header* found = nullptr;
  return curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, answer, &found) == CURLHE_OK ? found->value : "";
}

}  // namespace nybble::hub
