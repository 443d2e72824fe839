#include "files/wrong_file.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <string>

#include "base/fail.h"

namespace nybble {
namespace {

using namespace std::string_view_literals;

struct Signature {
  std::string_view start;
  std::string_view what;
  std::string_view advice;
};

constexpr std::string_view kOldGgml = "a ggml file from before GGUF";
constexpr std::string_view kConvertAgain = "convert the original model again";
constexpr std::string_view kUseSafetensors = "use the model's safetensors or GGUF files";

constexpr std::array kSignatures = {
    Signature{"version https://git-lfs", "a Git LFS pointer", "run 'git lfs pull' to fetch the real one"},
    Signature{"<", "a web page", "download it again from the file's own link (with /resolve/, not /blob/)"},
    Signature{"GGUF", "a GGUF file", "give it a name that ends in .gguf"},
    Signature{"lmgg", kOldGgml, kConvertAgain},
    Signature{"fmgg", kOldGgml, kConvertAgain},
    Signature{"tjgg", kOldGgml, kConvertAgain},
    Signature{"PK\x03\x04", "a zip archive or a PyTorch checkpoint", kUseSafetensors},
    Signature{"\x80\x02", "a Python pickle", kUseSafetensors},
    Signature{"\x1f\x8b", "a gzip archive", "unpack it"},
    Signature{"\0\0\0\0\0\0\0\0"sv, "a run of zeros, as an unfinished download leaves", "fetch it again"},
};

// Enough of a server's error text to tell what went wrong.
constexpr size_t kQuotedBytes = 80;

std::string_view skip_blank_start(std::string_view content) {
  if (content.starts_with("\xef\xbb\xbf")) content.remove_prefix(3);
  return content.substr(std::min(content.find_first_not_of(" \t\r\n"), content.size()));
}

bool is_text(std::string_view bytes) {
  return std::ranges::all_of(bytes, [](unsigned char byte) { return std::isprint(byte) || std::isspace(byte); });
}

}  // namespace

bool starts_as_safetensors(std::string_view content) {
  return content.size() > 8 && content.substr(4, 5) == "\0\0\0\0{"sv;
}

void fail_wrong_file(std::string_view content, std::string_view expected) {
  require(!content.empty(), "the file is empty: a failed download? Fetch it again");
  require(!starts_as_safetensors(content), "this is a safetensors file, not {}; name the folder that holds it",
          expected);
  const std::string_view start = skip_blank_start(content.substr(0, 1024)).substr(0, kQuotedBytes);
  for (const Signature& signature : kSignatures)
    require(!start.starts_with(signature.start), "this is {}, not a {} file; {}", signature.what, expected,
            signature.advice);
  require(content.size() > 8, "the file has only {} bytes: a partial download? Fetch it again", content.size());
  require(!is_text(start), "this is text, not a {} file; it starts \"{}\"", expected,
          start.substr(0, start.find_first_of("\r\n")));
  fail("this is not a {} file", expected);
}

}  // namespace nybble
