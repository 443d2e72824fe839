#include "hub/cache.h"

#include <fcntl.h>
#include <sys/file.h>

#include <cerrno>
#include <nlohmann/json.hpp>

#include "base/context.h"
#include "base/output_file.h"
#include "files/json.h"
#include "hub/client.h"

namespace nybble::hub {
namespace {

namespace fs = std::filesystem;

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  require(!error, "cannot create {}: {}; set HF_HOME to a folder that you can write to", folder.native(),
          error.message());
}

void write_whole(const fs::path& path, std::string_view text) {
  make_folder(path.parent_path());
  OutputFile file(path);
  file.write(text);
  file.commit();
}

}  // namespace

Revision parse_revision(std::string_view description) {
  const nlohmann::json json = parse_json(description);
  Revision revision{.commit = json.at("sha").get<std::string>()};
  require(is_hexadecimal(revision.commit, kSha1Digits), "'{:.80}' is not a commit", revision.commit);
  for (const nlohmann::json& file : json.at("siblings")) {
    const auto& name = file.at("rfilename").get_ref<const std::string&>();
    if (is_safe_name(name)) revision.files.insert(name);
  }
  return revision;
}

Cache::Cache(const fs::path& root, std::string_view repository) {
  const size_t slash = repository.find('/');
  const std::string name = fmt::format("models--{}--{}", repository.substr(0, slash), repository.substr(slash + 1));
  folder_ = root / name;
  locks_ = root / ".locks" / name;
}

std::optional<Revision> Cache::newest() const {
  if (!fs::exists(folder_ / "refs/main")) return std::nullopt;
  const std::string commit = read_file(folder_ / "refs/main").substr(0, kSha1Digits);
  if (!is_hexadecimal(commit, kSha1Digits) || !fs::exists(snapshot(commit))) return std::nullopt;
  if (const fs::path path = description_path(commit); fs::exists(path))
    return with_context(path.native(), [&] { return parse_revision(read_file(path)); });

  Revision revision{.commit = commit, .is_full_listing = false};
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(snapshot(commit)))
    if (entry.is_regular_file()) revision.files.insert(entry.path().lexically_relative(snapshot(commit)));
  return revision;
}

void Cache::set_newest(std::string_view commit, std::string_view description) const {
  write_whole(description_path(commit), description);
  write_whole(folder_ / "refs/main", commit);
}

OpenFile Cache::lock(std::string_view hash, const Log& log) const {
  make_folder(locks_);
  make_folder(blob(hash).parent_path());
  OpenFile file(locks_ / fmt::format("{}.lock", hash), O_RDWR | O_CREAT);
  if (::flock(file.descriptor(), LOCK_EX | LOCK_NB) == 0) return file;
  if (errno == EWOULDBLOCK && log) log("waiting for another program that is downloading the same file");
  while (::flock(file.descriptor(), LOCK_EX) != 0)
    if (errno != EINTR) fail_system(file.path(), "lock it");
  return file;
}

void Cache::link(std::string_view commit, std::string_view name, std::string_view hash) const {
  const fs::path path = snapshot(commit) / name;
  make_folder(path.parent_path());
  const fs::path temporary = temporary_name(path);
  fs::create_symlink(blob(hash).lexically_relative(path.parent_path()), temporary);
  fs::rename(temporary, path);
}

}  // namespace nybble::hub
