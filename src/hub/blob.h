#pragma once

#include <filesystem>
#include <string_view>

#include "hub/client.h"
#include "hub/hub.h"

namespace nybble::hub {

/// Downloads `file` beside `blob`, going on from what an earlier try left, checks it, and only then gives it that name.
/// The caller holds the blob's lock. `name` is for people.
void download_blob(Client& client, const RemoteFile& file, const std::filesystem::path& blob, std::string_view name,
                   const Progress& progress);

}  // namespace nybble::hub
