#include "hub/blob.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <openssl/evp.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/fail.h"
#include "base/mapped_file.h"
#include "base/open_file.h"

namespace nybble::hub {
namespace {

constexpr size_t kHashedAtOnce = size_t{8} << 20;

using Report = std::function<void(int64_t done)>;

std::string hash_file(const std::filesystem::path& path, bool as_git_does, const Report& report) {
  const MappedFile file(path);
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(), EVP_MD_CTX_free);
  require(context && EVP_DigestInit(context.get(), as_git_does ? EVP_sha1() : EVP_sha256()) == 1,
          "OpenSSL cannot compute its hash");
  if (as_git_does) {
    const std::string start = fmt::format("blob {}", file.bytes().size());
    EVP_DigestUpdate(context.get(), start.c_str(), start.size() + 1);
  }
  for (size_t done = 0; done < file.bytes().size();) {
    const auto piece = file.bytes().subspan(done, std::min(kHashedAtOnce, file.bytes().size() - done));
    EVP_DigestUpdate(context.get(), piece.data(), piece.size());
    file.release(piece);
    done += piece.size();
    report(static_cast<int64_t>(done));
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal(context.get(), digest.data(), &size);
  return fmt::format("{:02x}", fmt::join(std::span(digest).first(size), ""));
}

void empty_out(const OpenFile& file) {
  if (::ftruncate(file.descriptor(), 0) != 0) fail_system(file.path(), "write it");
}

/// Asks again for as long as each try gets further than the last.
void fetch_rest(Client& client, const RemoteFile& file, const OpenFile& partial, const Report& report) {
  const auto append = [&](int64_t offset, std::string_view bytes) {
    require(std::ssize(bytes) <= file.size - offset, "the server sent more than the {} bytes that it promised",
            file.size);
    if (offset == 0) empty_out(partial);
    partial.write(std::as_bytes(std::span(bytes)));
    report(offset + std::ssize(bytes));
  };
  for (int64_t before = partial.status().st_size; before < file.size; before = partial.status().st_size) {
    try {
      client.download(file, before, append);
    } catch (const TransferError&) {
      if (partial.status().st_size <= before) throw;
    }
    require(partial.status().st_size > before, "the server sent only {} of {} bytes; run again to resume", before,
            file.size);
  }
}

}  // namespace

void download_blob(Client& client, const RemoteFile& file, const std::filesystem::path& blob, std::string_view name,
                   const Progress& progress) {
  const auto report = [&](std::string_view prefix) {
    return [&, task = fmt::format("{}{}", prefix, name)](int64_t done) {
      if (progress) progress(task, done, file.size);
    };
  };
  const OpenFile partial(blob.native() + ".incomplete", O_WRONLY | O_CREAT | O_APPEND);
  const int64_t kept = partial.status().st_size;
  const auto room = std::filesystem::space(blob.parent_path()).available;
  require(std::cmp_less_equal(file.size - kept, room),
          "it needs {} more bytes, and {} has {}; free some, or set HF_HOME to another disk", file.size - kept,
          blob.parent_path().native(), room);

  const auto fetch_and_check = [&] {
    fetch_rest(client, file, partial, report(""));
    if (hash_file(partial.path(), file.hash.size() == kSha1Digits, report("checking ")) == file.hash) return true;
    empty_out(partial);
    return false;
  };
  // The fault may lie in what an earlier try left.
  require(fetch_and_check() || (kept > 0 && fetch_and_check()),
          "what arrived does not have the promised hash, and was discarded; run again");
  partial.sync();
  std::filesystem::rename(partial.path(), blob);
}

}  // namespace nybble::hub
