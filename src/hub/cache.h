#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/open_file.h"
#include "hub/names.h"
#include "nybble/error.h"

namespace nybble::hub {

/// A repository at one commit.
struct Revision {
  std::string commit;
  Listing files;
  /// False when `files` is only what another program happened to download.
  bool is_full_listing = true;
};

/// Reads the Hub's description of a repository. Unsafe file names are dropped.
Revision parse_revision(std::string_view description);

/// One repository's part of the Hugging Face cache, which other programs may be using at the same moment:
/// blobs/HASH holds a file, snapshots/COMMIT/NAME links to it, and refs/main names the newest commit.
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repository);

  std::filesystem::path snapshot(std::string_view commit) const { return folder_ / "snapshots" / commit; }
  std::filesystem::path blob(std::string_view hash) const { return folder_ / "blobs" / hash; }

  std::optional<Revision> newest() const;
  void set_newest(std::string_view commit, std::string_view description) const;

  /// Waits until no other program is downloading this blob, and keeps them off until the result is destroyed.
  OpenFile lock(std::string_view hash, const Log& log) const;
  void link(std::string_view commit, std::string_view name, std::string_view hash) const;

 private:
  /// Our one addition to the layout: it tells, with no request, whether a snapshot has all that we would fetch.
  std::filesystem::path description_path(std::string_view commit) const { return folder_ / ".nybble" / commit; }

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace nybble::hub
